#include "ptx/launch.h"

#include <algorithm>
#include <cfenv>
#include <memory>

#include "ptx/block.h"
#include "ptx/fault.h"

namespace onnxc::cuda_double {
namespace {

using Kind = Instruction::Kind;

struct alignas(64) Register {
  std::array<std::byte, kSlotBytes> lanes;
};

// The calling thread may flush subnormals, or round otherwise.
class DefaultArithmetic {
 public:
  DefaultArithmetic() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultArithmetic() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
};

Lanes where_true(const uint32_t* predicate) {
  Lanes lanes = 0;
#pragma omp simd reduction(| : lanes)
  for (int lane = 0; lane < kLanes; ++lane) lanes |= (predicate[lane] & 1) << lane;
  return lanes;
}

template <typename T>
void blend(T* to, const T* from, Lanes lanes) {
#pragma omp simd
  for (int lane = 0; lane < kLanes; ++lane) {
    const T mask = T{0} - ((lanes >> lane) & 1);
    to[lane] = (from[lane] & mask) | (to[lane] & ~mask);
  }
}

void compute_some(const Instruction& instruction, const Warp& warp, Lanes lanes) {
  alignas(64) std::array<uint64_t, kLanes> result;
  instruction.compute(instruction, warp.registers, reinterpret_cast<std::byte*>(result.data()));
  if (instruction.is_wide)
    blend(warp.at<uint64_t>(instruction.results[0]), result.data(), lanes);
  else
    blend(warp.at(instruction.results[0]), reinterpret_cast<uint32_t*>(result.data()), lanes);
}

void add_path(Warp& warp, int next, Lanes lanes, bool is_waiting = false) {
  if (lanes == 0) return;
  const auto place = std::ranges::lower_bound(warp.paths, next, {}, &Warp::Path::next);
  if (place != warp.paths.end() && place->next == next)
    *place = {next, place->lanes | lanes, false};
  else
    warp.paths.insert(place, {next, lanes, is_waiting});
}

// The lanes that must have arrived for these to go on.
Lanes awaited(const Instruction& instruction, const Warp& warp, Lanes lanes) {
  if (instruction.members == kNoSlot) return warp.lanes;
  const uint32_t* members = warp.at(instruction.members);
  Lanes all = 0;
  for_lanes(lanes, [&](int lane) {
    if (((members[lane] >> lane) & 1) == 0)
      fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "lane {} is not in its own member mask", lane);
    all |= members[lane];
  });
  return all & warp.lanes;
}

Extents position_of(uint64_t number, const Extents& extents) {
  return {static_cast<uint32_t>(number % extents[0]),
          static_cast<uint32_t>(number / extents[0] % extents[1]),
          static_cast<uint32_t>(number / extents[0] / extents[1])};
}

class Scheduler {
 public:
  Scheduler(const Kernel& kernel, const Launch& launch, Memory& memory,
            const Conditions& conditions)
      : code_(kernel.instructions.data()),
        warps_((volume(launch.threads) + kLanes - 1) / kLanes),
        block_{kernel,
               launch,
               conditions,
               GlobalMemory(memory, conditions.device),
               SharedMemory(kernel, launch.shared_bytes, static_cast<int>(warps_.size())),
               std::vector<std::byte>(warps_.size() * kLanes * kernel.local_bytes)} {
    // With no barrier, each warp ends before the next starts.
    const size_t files = kernel.has_barrier ? warps_.size() : 1;
    const size_t file_bytes = kernel.constant_bytes + kernel.register_bytes;
    registers_ = std::make_unique_for_overwrite<Register[]>(files * file_bytes / kSlotBytes);
    for (size_t number = 0; number < warps_.size(); ++number) {
      Warp& warp = warps_[number];
      warp.number = static_cast<int>(number);
      const uint64_t threads = volume(launch.threads) - (number * kLanes);
      warp.lanes = threads >= kLanes ? kAllLanes : (Lanes{1} << threads) - 1;
      warp.registers = reinterpret_cast<std::byte*>(registers_.get()) +
                       (number % files * file_bytes) + kernel.constant_bytes;
      if (number >= files) continue;
      for (const auto& [constant, slot] : kernel.constants) {
        if (constant.second)
          std::fill_n(warp.at<uint64_t>(slot), kLanes, constant.first);
        else
          std::fill_n(warp.at(slot), kLanes, constant.first);
      }
    }
    for (std::vector<uint32_t>& axis : thread_positions_) axis.resize(warps_.size() * kLanes);
    for (size_t thread = 0; thread < warps_.size() * kLanes; ++thread)
      for (int axis = 0; const uint32_t each : position_of(thread, launch.threads))
        thread_positions_[axis++][thread] = each;
    if (conditions.is_reversed) std::ranges::reverse(warps_);
  }

  void run_block(uint64_t number) {
    block_.global.start_block();
    block_.shared.start_block();
    poison(block_.local.data(), block_.local.size());
    branches_ = 0;
    const Extents position = position_of(number, block_.launch.grid);
    for (Warp& warp : warps_) {
      start_warp(warp, position);
      run_warp(warp);
    }
    while (meet_at_barrier()) {
      block_.shared.block_barrier();
      for (Warp& warp : warps_) {
        add_path(warp, warp.barrier + 1, warp.lanes);
        run_warp(warp);
      }
    }
  }

  // Where a Fault was thrown.
  int warp() const { return warp_; }
  int line() const { return current_->line; }

 private:
  void start_warp(Warp& warp, const Extents& block) {
    const auto special = [&](int index) { return warp.at(index * kSlotBytes); };
    poison(warp.registers, block_.kernel.register_bytes);
    for (int axis = 0; axis < 3; ++axis) {
      std::copy_n(&thread_positions_[axis][warp.number * kLanes], kLanes, special(axis));
      std::fill_n(special(3 + axis), kLanes, block_.launch.threads[axis]);
      std::fill_n(special(6 + axis), kLanes, block[axis]);
      std::fill_n(special(9 + axis), kLanes, block_.launch.grid[axis]);
    }
    for (int lane = 0; lane < kLanes; ++lane) special(12)[lane] = lane;
    add_path(warp, 0, warp.lanes);
  }

  // False once all warps have ended.
  bool meet_at_barrier() {
    const Warp& waiting = *std::ranges::max_element(warps_, {}, &Warp::barrier);
    if (waiting.barrier < 0) return false;
    warp_ = waiting.number;
    current_ = &code_[waiting.barrier];
    for (const Warp& other : warps_)
      if (other.barrier != waiting.barrier)
        fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "divergent barrier: warp {} {}", other.number,
             other.barrier < 0 ? "has exited"
                               : fmt::format("waits at line {}", code_[other.barrier].line));
    return true;
  }

  // Until all of it stands at a barrier, or has ended. The earliest path runs first, so that it
  // may catch up with the others.
  void run_warp(Warp& warp) {
    warp_ = warp.number;
    warp.barrier = -1;
    while (!warp.paths.empty()) {
      const auto chosen = std::ranges::find(warp.paths, false, &Warp::Path::is_waiting);
      if (chosen == warp.paths.end()) {
        current_ = &code_[warp.paths[0].next];
        fail(CUDA_ERROR_ILLEGAL_INSTRUCTION,
             "divergent warp: only lanes {:#010x} arrive; others {}", warp.paths[0].lanes,
             warp.paths.size() == 1
                 ? "have exited"
                 : fmt::format("wait at line {}", code_[warp.paths[1].next].line));
      }
      const Warp::Path path = *chosen;
      const auto later = warp.paths.erase(chosen);
      run_path(warp, path, later == warp.paths.end() ? nullptr : &code_[later->next]);
    }
  }

  void run_path(Warp& warp, Warp::Path path, const Instruction* stop) {
    std::byte* const registers = warp.registers;
    uint64_t count = 0;
    const Instruction* next = &code_[path.next];
    while (next != nullptr && next != stop) {
      const Instruction& instruction = *next++;
      ++count;
      Lanes lanes = path.lanes;
      if (instruction.guard != kNoSlot)
        lanes &=
            where_true(warp.at(instruction.guard)) ^ (instruction.is_guard_negated ? kAllLanes : 0);
      if (instruction.kind == Kind::Compute && lanes == kAllLanes) [[likely]]
        instruction.compute(instruction, registers, registers + instruction.results[0]);
      else if (lanes != 0)
        next = step(instruction, warp, lanes, path.lanes & ~lanes);
    }
    if (next != nullptr) add_path(warp, static_cast<int>(next - code_), path.lanes);
    if (block_.conditions.profile != nullptr) block_.conditions.profile->instructions += count;
  }

  // Gives the path's next instruction, or null once its lanes have been dealt out to other paths.
  const Instruction* step(const Instruction& instruction, Warp& warp, Lanes lanes, Lanes idle) {
    current_ = &instruction;
    const auto here = static_cast<int>(&instruction - code_);
    switch (instruction.kind) {
      case Kind::Compute:
        compute_some(instruction, warp, lanes);
        return &instruction + 1;
      case Kind::Execute:
        instruction.execute(instruction, block_, warp, lanes);
        return &instruction + 1;
      case Kind::Branch:
        if (++branches_ > block_.conditions.max_branches)
          fail(CUDA_ERROR_LAUNCH_TIMEOUT, "hung: the block has not ended after {} branches",
               block_.conditions.max_branches);
        if (idle == 0 && warp.paths.empty()) return &code_[instruction.immediates[0]];
        add_path(warp, static_cast<int>(instruction.immediates[0]), lanes);
        break;
      case Kind::WarpOperation:
      case Kind::Barrier:
        if ((awaited(instruction, warp, lanes) & ~lanes) != 0) {
          add_path(warp, here, lanes, true);
        } else if (instruction.kind == Kind::Barrier) {
          warp.barrier = here;
        } else {
          instruction.execute(instruction, block_, warp, lanes);
          return &instruction + 1;
        }
        break;
      case Kind::Exit:
        break;
    }
    add_path(warp, here + 1, idle);
    return nullptr;
  }

  const Instruction* code_;
  std::vector<Warp> warps_;  // In the order in which they run.
  Block block_;
  std::unique_ptr<Register[]> registers_;
  std::array<std::vector<uint32_t>, 3> thread_positions_;
  uint64_t branches_ = 0;
  int warp_ = 0;
  const Instruction* current_ = code_;
};

}  // namespace

void run_kernel(const Module& module, const Kernel& kernel, const Launch& launch, Memory& memory,
                const Conditions& conditions) {
  const DefaultArithmetic arithmetic;
  Scheduler scheduler(kernel, launch, memory, conditions);
  const uint64_t blocks = volume(launch.grid);
  for (uint64_t done = 0; done < blocks; ++done) {
    const uint64_t block = conditions.is_reversed ? blocks - 1 - done : done;
    try {
      scheduler.run_block(block);
    } catch (const Fault& fault) {
      fail(fault.code, "{}, block {}, warp {}: {}\n  line {}: {}", kernel.name, block,
           scheduler.warp(), fault.what(), scheduler.line(), line_of(module, scheduler.line()));
    }
  }
}

}  // namespace onnxc::cuda_double
