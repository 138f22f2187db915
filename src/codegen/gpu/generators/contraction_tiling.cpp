#include "codegen/gpu/generators/contraction_tiling.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "codegen/fusion/elementwise.h"
#include "codegen/gpu/generators/tile_loader.h"
#include "codegen/gpu/generators/warp_product.h"

namespace onnxc::codegen::gpu {
namespace {

// ---- Limits

const std::array kTiles = {
    Tiling{.rows = 32, .columns = 32, .warp_rows = 16, .warp_columns = 16},
    Tiling{.rows = 64, .columns = 64, .warp_rows = 32, .warp_columns = 32},
    Tiling{.rows = 128, .columns = 32, .warp_rows = 32, .warp_columns = 32},
    Tiling{.rows = 128, .columns = 64, .warp_rows = 64, .warp_columns = 32},
    Tiling{.rows = 128, .columns = 128, .warp_rows = 64, .warp_columns = 32},
    Tiling{.rows = 128, .columns = 128, .warp_rows = 64, .warp_columns = 64},
};
constexpr int kSmallTile = 64 * 64;  // Only tiles up to this size share their depth out.

constexpr int kShortStep = 64;  // Bytes.
constexpr int kLongStep = 128;
constexpr int kLeastStages = 3;
constexpr int kMostStages = 4;
constexpr int kMostResident = 4;
constexpr int kMostParts = 32;
constexpr int64_t kFlagBytes = 128;     // For is_last_to_arrive.
constexpr int64_t kDriverBytes = 1024;  // Of each resident block's shared memory.

constexpr int kOtherRegisters = 32;
// A block is held to fewer registers than a thread may have only if that leaves this many spare.
constexpr int kSpareRegisters = 32;
constexpr int kLongEpilogueRegisters = 128;

// In a shorter sum, the last bit of each operand matters beside the sum's own rounding.
constexpr int64_t kLeastSplitDepth = 64;
constexpr int kLeastSplitSpeedup = 4;

// ---- Costs, for one multiprocessor

constexpr double kFmasPerCycle = 128;
constexpr double kSharedBytesPerCycle = 128;
constexpr double kGlobalBytesPerCycle = 32;
constexpr double kLatencyCycles = 600;               // Of one access to global memory.
constexpr double kBlockCycles = 3 * kLatencyCycles;  // To fill the stages, and for the epilogue.
constexpr double kJoinCycles = 3 * kLatencyCycles;
constexpr double kPartCycles = kLatencyCycles / 2;
constexpr double kLeastPartCycles = 2 * kLatencyCycles;
constexpr int kBusyWarps = 8;
constexpr int64_t kLargeExtent = 1 << 20;  // What a dynamic size counts as.

Multiplier multiplier_for(const Contraction& op, const Gpu& gpu) {
  if (op.is_tf32 || matrix_type_of(op.left.dtype)) return Multiplier::TensorCores;
  const bool splits = op.dtype == DType::F32 && gpu.tf32_speedup >= kLeastSplitSpeedup &&
                      op.depth.range().min >= kLeastSplitDepth;
  return splits ? Multiplier::SplitTf32 : Multiplier::Fma;
}

// A sum restarts if it could take more than some hundreds of roundings.
int steps_in_a_sum(const Contraction& op, const Tiling& tiling) {
  constexpr int kRoundings = 256;
  const int step = tiling.step_bytes / static_cast<int>(element_bytes(op.left.dtype));
  const int in_a_step = tiling.multiplier == Multiplier::Fma ? step
                        : tiling.multiplier == Multiplier::SplitTf32
                            ? 1
                            : tiling.step_bytes / kSliceBytes;
  const int steps = kRoundings / in_a_step;
  return is_float(op.dtype) && op.depth.range().max > int64_t{2} * steps * step ? steps : 0;
}

class Tiler {
 public:
  Tiler(const Fusion& fusion, const Contraction& op, const Gpu& gpu)
      : fusion_(fusion), op_(op), gpu_(gpu), sizes_(fusion, op) {}

  std::vector<TilingChoice> choose() const {
    std::vector<Tiling> fitting;
    for (const Tiling& tile : kTiles)
      if (const std::optional<Tiling> tiling = fitted(tile, fitting.empty()))
        fitting.push_back(*tiling);
    const auto by_cycles = [&](const Tiling& tiling) { return cycles(tiling); };
    const Tiling best = std::ranges::min(fitting, {}, by_cycles);
    const Dim tiles = tiles_of(best);
    const Condition always = at_least(0, 0);
    if (tiles.is_constant() || is_small(best)) return {choice(best, always)};

    // Dynamic sizes may leave too few large tiles.
    const Condition fills_gpu = at_least(tiles, gpu_.multiprocessors);
    std::erase_if(fitting, [](const Tiling& tiling) { return !is_small(tiling); });
    if (fills_gpu.proved()) return {choice(best, always)};
    return {choice(std::ranges::min(fitting, {}, by_cycles), !fills_gpu), choice(best, fills_gpu)};
  }

 private:
  static bool is_small(const Tiling& tiling) { return tiling.rows * tiling.columns <= kSmallTile; }
  static double guess(Dim dim) {
    const Range range = dim.range();
    return static_cast<double>(
        std::max<int64_t>({std::min(range.max, kLargeExtent), range.min, 1}));
  }

  Dim tiles_of(const Tiling& tiling) const { return sizes_.tiles(tiling.rows, tiling.columns); }
  Dim steps_of(const Tiling& tiling) const {
    return ceil_divide(op_.depth * element_bytes(op_.left.dtype), Dim(tiling.step_bytes));
  }
  // FMA needs more warps than the tensor cores to keep a multiprocessor busy.
  int64_t blocks_to_fill(const Tiling& tiling) const {
    const int each = tiling.multiplier == Multiplier::TensorCores ? 1 : 2;
    return std::min(gpu_.multiprocessors * std::min(each, tiling.resident_blocks),
                    runtime::GpuScratch::kCounters);
  }

  TilingChoice choice(const Tiling& tiling, const Condition& condition) const {
    const Dim blocks = min(tiles_of(tiling) * tiling.parts, blocks_to_fill(tiling));
    return {tiling, condition, tiling.parts == 1 ? 1 : blocks * (tiling.rows * tiling.columns)};
  }

  // None if it exceeds a limit. The smallest tile is taken even if it may spill.
  std::optional<Tiling> fitted(Tiling tiling, bool is_smallest) const {
    tiling.multiplier = multiplier_for(op_, gpu_);
    const bool has_chunks = OperandRuns(op_.left).are_chunks && OperandRuns(op_.right).are_chunks;
    const bool takes_long_steps =
        tiling.multiplier == Multiplier::TensorCores && has_chunks &&
        tiling.rows + tiling.columns <= 128 &&
        op_.depth.range().max >= kLongStep / element_bytes(op_.left.dtype) &&
        (tiling.rows + tiling.columns) * kLongStep * kLeastStages + kFlagBytes <=
            gpu_.shared_bytes_per_block;
    tiling.step_bytes = takes_long_steps ? kLongStep : kShortStep;
    tiling.steps_in_a_sum = steps_in_a_sum(op_, tiling);

    const int registers = product_registers(op_, tiling) + kOtherRegisters +
                          loader_registers(op_.left, tiling, tiling.rows) +
                          loader_registers(op_.right, tiling, tiling.columns);
    const int most_registers =
        std::min(gpu_.registers_per_thread, gpu_.registers_per_multiprocessor / tiling.threads());
    if (registers > most_registers && !is_smallest) return std::nullopt;

    const auto bytes = [&] {
      return shared_bytes(op_, tiling) + (is_small(tiling) ? kFlagBytes : 0);
    };
    const auto sharing = [&] {
      return static_cast<int>(gpu_.shared_bytes_per_multiprocessor / (bytes() + kDriverBytes));
    };
    tiling.stages = tiling.multiplier == Multiplier::TensorCores ? kMostStages : kLeastStages;
    if (bytes() > gpu_.shared_bytes_per_block || sharing() < 2) tiling.stages = kLeastStages;
    if (bytes() > gpu_.shared_bytes_per_block) return std::nullopt;

    const int wanted =
        std::max(registers, has_long_chain(fusion_) ? kLongEpilogueRegisters : 0) + kSpareRegisters;
    tiling.resident_blocks =
        std::clamp(std::min({sharing(), gpu_.threads_per_multiprocessor / tiling.threads(),
                             gpu_.registers_per_multiprocessor / tiling.threads() /
                                 std::min(wanted, most_registers)}),
                   1, kMostResident);
    if (is_small(tiling)) tiling.parts = parts_for(tiling);
    // In a dynamic model, shallow layers take the kernel that deep ones need.
    tiling.joins_parts = is_small(tiling) && (tiling.parts != 1 || !tiles_of(tiling).is_constant());
    return tiling;
  }

  Dim parts_for(const Tiling& tiling) const {
    const double step = std::max(step_cycles(tiling), kLatencyCycles / (tiling.stages - 1));
    Dim most = min(steps_of(tiling) / std::llround(std::ceil(kLeastPartCycles / step)), kMostParts);
    if (op_.depth.is_constant()) {
      // The last block reads the parts one after another.
      const double whole = guess(steps_of(tiling)) * step;
      most = whole < 2 * (kJoinCycles + (2 * kPartCycles))
                 ? 1
                 : min(most, std::llround(std::sqrt(whole / kPartCycles)));
    }
    if (most.range().max <= 1) return 1;
    return max(min(Dim(blocks_to_fill(tiling)) / max(tiles_of(tiling), 1), most), 1);
  }

  // Whichever is busiest: the multipliers, shared memory, or the way to it.
  double step_cycles(const Tiling& tiling) const {
    const double words = tiling.step_bytes / 4.0;
    const double tensor_rate = std::max(kFmasPerCycle * gpu_.tf32_speedup / 2, kFmasPerCycle);
    const double rate = tiling.multiplier == Multiplier::Fma           ? kFmasPerCycle
                        : tiling.multiplier == Multiplier::TensorCores ? tensor_rate
                                                                       : tensor_rate / 3;
    const double warps = static_cast<double>(tiling.threads()) / kWarpSize;
    // For FMA, a load of only 8 rows or 4 columns takes as long as one of 16 lines.
    const int lines = tiling.multiplier == Multiplier::Fma
                          ? (2 * tiling.warp_rows) + (4 * tiling.warp_columns)
                          : tiling.warp_rows + tiling.warp_columns;
    const double read = warps * lines * tiling.step_bytes;
    const double reading = (read + tiling.stage_bytes()) / kSharedBytesPerCycle;
    // A warp's loads take turns with its products.
    const double multiplying = (tiling.rows * tiling.columns * words / rate) + (reading / 2);
    return std::max({multiplying, reading, tiling.stage_bytes() / kGlobalBytesPerCycle});
  }

  double cycles(const Tiling& tiling) const {
    const double tiles = guess(sizes_.matrices) * std::ceil(guess(sizes_.rows) / tiling.rows) *
                         std::ceil(guess(sizes_.columns) / tiling.columns);
    const double parts = std::clamp(std::floor(static_cast<double>(blocks_to_fill(tiling)) / tiles),
                                    1.0, guess(tiling.parts));
    const double steps =
        std::ceil(guess(op_.depth * element_bytes(op_.left.dtype)) / tiling.step_bytes / parts);
    const double blocks = std::ceil(tiles * parts / gpu_.multiprocessors);
    const double together = std::min<double>(blocks, tiling.resident_blocks);
    const double idling = together * tiling.threads() < kBusyWarps * kWarpSize ? 1.25 : 1;
    const double storing = tiling.rows * tiling.columns * sizeof(float) / kGlobalBytesPerCycle;
    const double working = blocks * ((steps * step_cycles(tiling) * idling) + storing);
    const double waves = std::ceil(blocks / together);
    const double waiting = waves * steps * kLatencyCycles / (tiling.stages - 1);
    return std::max(working, waiting) + (waves * kBlockCycles) +
           (parts > 1 ? kJoinCycles + (parts * kPartCycles) : 0);
  }

  const Fusion& fusion_;
  const Contraction& op_;
  const Gpu& gpu_;
  ContractionSizes sizes_;
};

}  // namespace

std::vector<TilingChoice> choose_tilings(const Fusion& fusion, const Contraction& op,
                                         const Gpu& gpu) {
  return Tiler(fusion, op, gpu).choose();
}

}  // namespace onnxc::codegen::gpu
