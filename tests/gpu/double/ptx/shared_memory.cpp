#include "ptx/shared_memory.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "ptx/fault.h"

namespace onnxc::cuda_double {
namespace {

constexpr int32_t kLaneBits = 0x3F;
constexpr int32_t kWarpBits = 0x3F << 6;
constexpr int32_t kTick = 1 << 12;
constexpr int32_t kSeveralLanes = kLaneBits;
constexpr int32_t kWholeWarp = kLanes;
constexpr int32_t kSeveralWarps = kWarpBits | kLaneBits;
constexpr int32_t kInFlight = std::numeric_limits<int32_t>::max();  // No barrier passes it.

}  // namespace

struct SharedMemory::Viewpoint {
  Stamp self;
  Stamp block_time;
  Stamp warp_time;

  bool is_same_warp(Stamp other) const { return ((other ^ self) & kWarpBits) == 0; }
  bool races_with(Stamp other) const {
    return other >= (is_same_warp(other) ? warp_time : block_time) && other != self;
  }
  // The stamp for both accesses.
  Stamp joined(Stamp other) const {
    const Stamp both = self | (is_same_warp(other) ? kSeveralLanes : kSeveralWarps);
    return races_with(other) ? both : self;
  }
};

SharedMemory::SharedMemory(const Kernel& kernel, uint32_t dynamic_bytes, int warps)
    : start_(kernel.shared_start),
      granule_bits_(std::countr_zero<unsigned>(kernel.smallest_shared_access)),
      data_(kernel.static_shared_bytes + dynamic_bytes),
      writers_(data_.size() >> granule_bits_),
      readers_(writers_.size()),
      warp_times_(warps),
      threads_(warps * kLanes) {}

void SharedMemory::start_block() {
  for (Thread& thread : threads_) {
    for (const Copy& copy : thread.copies)
      std::fill_n(&writers_[copy.offset >> granule_bits_], copy.bytes >> granule_bits_, 0);
    thread.copies.clear();
    thread.committed = 0;
  }
  poison(data_.data(), data_.size());
  block_barrier();
}

SharedMemory::Stamp SharedMemory::tick() {
  if (now_ >= kInFlight - (2 * kTick)) {  // Start again, with nothing to race with.
    for (Stamp& stamp : writers_) stamp = stamp == kInFlight ? stamp : 0;
    std::ranges::fill(readers_, 0);
    std::ranges::fill(warp_times_, now_ = block_time_ = kTick);
  }
  return now_ += kTick;
}

void SharedMemory::block_barrier() { std::ranges::fill(warp_times_, block_time_ = tick()); }

void SharedMemory::warp_barrier(int warp) { warp_times_[warp] = tick(); }

SharedMemory::Viewpoint SharedMemory::viewpoint(int warp, int lane) const {
  return {warp_times_[warp] | (warp << 6) | lane, block_time_, warp_times_[warp]};
}

uint32_t SharedMemory::offset_of(const Request& request, int lane) const {
  const uint32_t offset = request.addresses[lane] - start_;
  if (uint64_t{offset} + request.bytes > data_.size())
    fail(CUDA_ERROR_ILLEGAL_ADDRESS,
         "lane {} is out of bounds: {} bytes at offset {} of {} bytes of shared memory", lane,
         request.bytes, static_cast<int32_t>(offset), data_.size());
  return offset;
}

void SharedMemory::report(int lane, const char* access, uint32_t offset, Stamp other,
                          const char* other_access) {
  require(other != kInFlight, CUDA_ERROR_LAUNCH_FAILED,
          "lane {} {} shared offset {} before the wait for a cp.async to it", lane, access, offset);
  const int warp = (other & kWarpBits) >> 6;
  const int other_lane = other & kLaneBits;
  const std::string who =
      warp >= kLanes ? "several warps"
                     : (other_lane >= kLanes ? fmt::format("lanes of warp {}", warp)
                                             : fmt::format("warp {} lane {}", warp, other_lane));
  fail(CUDA_ERROR_LAUNCH_FAILED,
       "race: lane {} {} shared offset {}, which {} {} with no barrier between", lane, access,
       offset, who, other_access);
}

template <int kCount>
void SharedMemory::read_granules(const Request& request, Places& places, bool by_whole_warp) {
  const Viewpoint first = viewpoint(request.warp, 0);
  uint64_t previous = ~uint64_t{0};
  int repeats = 0;
  for_lanes(request.lanes, [&](int lane) {
    const uint32_t offset = offset_of(request, lane);
    places[lane] = &data_[offset];
    repeats = offset == previous ? repeats + 1 : 0;
    previous = offset;
    if (repeats >= 2) return;  // A third reader tells nothing new.
    Viewpoint view = first;
    view.self |= by_whole_warp ? kWholeWarp : lane;
    const Stamp* __restrict writers = &writers_[offset >> granule_bits_];
    Stamp* __restrict readers = &readers_[offset >> granule_bits_];
    int races = 0;
#pragma omp simd reduction(| : races)
    for (int i = 0; i < kCount; ++i) {
      races |= static_cast<int>(view.races_with(writers[i]));
      readers[i] = view.joined(readers[i]);
    }
    if (races == 0) return;
    for (int i = 0; i < kCount; ++i)
      if (view.races_with(writers[i])) report(lane, "reads", offset, writers[i], "wrote");
  });
}

void SharedMemory::read(const Request& request, Places& places, bool by_whole_warp) {
  static constexpr std::array kByCount = {
      &SharedMemory::read_granules<1>, &SharedMemory::read_granules<2>,
      &SharedMemory::read_granules<4>, &SharedMemory::read_granules<8>,
      &SharedMemory::read_granules<16>};
  const int index = std::countr_zero<unsigned>(request.bytes) - granule_bits_;
  (this->*kByCount[index])(request, places, by_whole_warp);
}

uint32_t SharedMemory::claim(const Request& request, int lane, const Chunk* value) {
  const uint32_t offset = offset_of(request, lane);
  const Viewpoint view = viewpoint(request.warp, lane);
  const uint32_t first = offset >> granule_bits_;
  for (uint32_t i = first; i < first + (request.bytes >> granule_bits_); ++i) {
    if (view.races_with(readers_[i])) report(lane, "writes", offset, readers_[i], "read");
    if (view.races_with(writers_[i]) && (value == nullptr || writers_[i] == kInFlight ||
                                         std::memcmp(value, &data_[offset], request.bytes) != 0))
      report(lane, "writes", offset, writers_[i], "wrote");
    writers_[i] = value == nullptr ? kInFlight : view.joined(writers_[i]);
  }
  return offset;
}

void SharedMemory::write(const Request& request, const Chunks& values) {
  for_lanes(request.lanes, [&](int lane) {
    copy_bytes(&data_[claim(request, lane, &values[lane])], values[lane].data(), request.bytes);
  });
}

void SharedMemory::start_copies(const Request& request, const Chunks& values) {
  for_lanes(request.lanes, [&](int lane) {
    Thread& thread = threads_[(request.warp * kLanes) + lane];
    thread.copies.push_back(
        {values[lane], claim(request, lane, nullptr), request.bytes, thread.committed});
  });
}

void SharedMemory::commit_copies(int warp, Lanes lanes) {
  for_lanes(lanes, [&](int lane) { ++threads_[(warp * kLanes) + lane].committed; });
}

void SharedMemory::wait_for_copies(int warp, Lanes lanes, int64_t groups_left) {
  for_lanes(lanes, [&](int lane) {
    Thread& thread = threads_[(warp * kLanes) + lane];
    const Stamp self = viewpoint(warp, lane).self;
    auto copy = thread.copies.begin();
    for (; copy != thread.copies.end() && copy->group < thread.committed - groups_left; ++copy) {
      copy_bytes(&data_[copy->offset], copy->value.data(), copy->bytes);
      std::fill_n(&writers_[copy->offset >> granule_bits_], copy->bytes >> granule_bits_, self);
    }
    thread.copies.erase(thread.copies.begin(), copy);
  });
}

}  // namespace onnxc::cuda_double
