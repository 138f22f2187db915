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

using FourStamps = int32_t __attribute__((vector_size(16)));
template <typename Stamps>
constexpr int kStampsIn = sizeof(Stamps) / 4;

bool any(int flag) { return flag != 0; }
bool any(FourStamps flags) {
  const auto halves = std::bit_cast<std::array<uint64_t, 2>>(flags);
  return (halves[0] | halves[1]) != 0;
}

}  // namespace

// Its functions take one Stamp, or FourStamps.
struct SharedMemory::Viewpoint {
  Stamp self;
  Stamp block_time;
  Stamp warp_time;

  template <typename Stamps>
  auto is_same_warp(Stamps other) const {
    return ((other ^ self) & kWarpBits) == 0;
  }
  template <typename Stamps>
  auto races_with(Stamps other) const {
    return (other >= (is_same_warp(other) ? Stamps{} + warp_time : Stamps{} + block_time)) &
           (other != self);
  }
  // The stamp for both accesses.
  template <typename Stamps>
  Stamps joined(Stamps other) const {
    const Stamps several =
        is_same_warp(other) ? Stamps{} + kSeveralLanes : Stamps{} + kSeveralWarps;
    return self | (races_with(other) ? several : Stamps{});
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

void SharedMemory::check_bounds(const Request& request) const {
  uint32_t last = 0;
  for (const uint64_t address : request.addresses)
    last = std::max<uint32_t>(last, address - start_);
  if (uint64_t{last} + request.bytes <= data_.size()) return;
  for_lanes(request.lanes, [&](int lane) {
    const uint32_t offset = request.addresses[lane] - start_;
    if (uint64_t{offset} + request.bytes > data_.size())
      fail(CUDA_ERROR_ILLEGAL_ADDRESS,
           "lane {} is out of bounds: {} bytes at offset {} of {} bytes of shared memory", lane,
           request.bytes, static_cast<int32_t>(offset), data_.size());
  });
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

template <typename Stamps>
void SharedMemory::read(const Request& request, Places& places, bool by_whole_warp) {
  const Viewpoint first = viewpoint(request.warp, 0);
  const int bits = granule_bits_;
  const int count = (request.bytes >> bits) / kStampsIn<Stamps>;
  std::byte* const data = data_.data();
  const Stamp* const all_writers = writers_.data();
  Stamp* const all_readers = readers_.data();
  Stamps races{};
  for (Lanes lanes = request.lanes; lanes != 0; lanes &= lanes - 1) {
    const int lane = std::countr_zero(lanes);
    const uint32_t offset = request.addresses[lane] - start_;
    places[lane] = data + offset;
    Viewpoint view = first;
    view.self |= by_whole_warp ? kWholeWarp : lane;
    const auto* writers = reinterpret_cast<const Stamps*>(all_writers + (offset >> bits));
    auto* readers = reinterpret_cast<Stamps*>(all_readers + (offset >> bits));
#pragma GCC unroll 1
    for (int i = 0; i < count; ++i) {
      races |= view.races_with(writers[i]);
      readers[i] = view.joined(readers[i]);
    }
  }
  if (!any(races)) return;
  for_lanes(request.lanes, [&](int lane) {
    const uint32_t offset = request.addresses[lane] - start_;
    const Viewpoint view = viewpoint(request.warp, by_whole_warp ? kWholeWarp : lane);
    for (uint32_t i = offset >> bits; i < (offset + request.bytes) >> bits; ++i)
      if (any(view.races_with(writers_[i]))) report(lane, "reads", offset, writers_[i], "wrote");
  });
}

void SharedMemory::read(const Request& request, Places& places, bool by_whole_warp) {
  check_bounds(request);
  if (request.bytes >> granule_bits_ >= kStampsIn<FourStamps>)
    read<FourStamps>(request, places, by_whole_warp);
  else
    read<Stamp>(request, places, by_whole_warp);
}

template <typename Stamps>
bool SharedMemory::claim_if_free(const Viewpoint& view, uint32_t offset, int bytes, Stamp stamp) {
  const auto* readers = reinterpret_cast<const Stamps*>(&readers_[offset >> granule_bits_]);
  auto* writers = reinterpret_cast<Stamps*>(&writers_[offset >> granule_bits_]);
  const int count = (bytes >> granule_bits_) / kStampsIn<Stamps>;
#pragma GCC unroll 1
  for (int i = 0; i < count; ++i)
    if (any(view.races_with(readers[i]) | view.races_with(writers[i]))) return false;
#pragma GCC unroll 1
  for (int i = 0; i < count; ++i) writers[i] = Stamps{} + stamp;
  return true;
}

uint32_t SharedMemory::claim(const Request& request, int lane, const Chunk* value) {
  const uint32_t offset = request.addresses[lane] - start_;
  const Viewpoint view = viewpoint(request.warp, lane);
  const Stamp stamp = value == nullptr ? kInFlight : view.self;
  if (request.bytes >> granule_bits_ >= kStampsIn<FourStamps>
          ? claim_if_free<FourStamps>(view, offset, request.bytes, stamp)
          : claim_if_free<Stamp>(view, offset, request.bytes, stamp))
    return offset;
  for (uint32_t i = offset >> granule_bits_; i < (offset + request.bytes) >> granule_bits_; ++i) {
    if (any(view.races_with(readers_[i]))) report(lane, "writes", offset, readers_[i], "read");
    if (any(view.races_with(writers_[i])) &&
        (value == nullptr || writers_[i] == kInFlight ||
         std::memcmp(value, &data_[offset], request.bytes) != 0))
      report(lane, "writes", offset, writers_[i], "wrote");
    writers_[i] = value == nullptr ? kInFlight : view.joined(writers_[i]);
  }
  return offset;
}

void SharedMemory::write(const Request& request, const Chunks& values) {
  check_bounds(request);
  for_lanes(request.lanes, [&](int lane) {
    copy_bytes(&data_[claim(request, lane, &values[lane])], values[lane].data(), request.bytes);
  });
}

void SharedMemory::start_copies(const Request& request, const Chunks& values) {
  check_bounds(request);
  for_lanes(request.lanes, [&](int lane) {
    Thread& thread = threads_[(request.warp * kLanes) + lane];
    Copy& copy = thread.copies.emplace_back();
    copy.value = values[lane];
    copy.offset = claim(request, lane, nullptr);
    copy.bytes = request.bytes;
    copy.group = thread.committed;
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
