#include "ptx/memory.h"

#include <algorithm>
#include <cstring>
#include <iterator>

#include "ptx/fault.h"
#include "ptx/kernel.h"

namespace onnxc::cuda_double {
namespace {

constexpr uint64_t kFirstRegion = uint64_t{1} << 52;
constexpr int kRegionBits = 38;
constexpr uint64_t kAlignment = 256;
// Arithmetic on the low word of an address goes wrong at once.
constexpr uint64_t kStartInRegion = (uint64_t{1} << 36) - kAlignment;

}  // namespace

void poison(std::byte* start, size_t bytes) {
  std::fill_n(reinterpret_cast<uint32_t*>(start), bytes / 4, kPoison);
  if (bytes % 4 != 0) std::memcpy(start + (bytes / 4 * 4), &kPoison, bytes % 4);
}

bool Memory::is_device_address(uint64_t address) { return address >= kFirstRegion; }

Allocation& Memory::allocate(uint64_t bytes, int device, bool is_pinned) {
  Allocation allocation{.bytes = bytes, .device = device, .is_pinned = is_pinned};
  void* data = nullptr;
  require(bytes < uint64_t{1} << (kRegionBits - 1) && posix_memalign(&data, kAlignment, bytes) == 0,
          CUDA_ERROR_OUT_OF_MEMORY, "the host cannot spare {} bytes", bytes);
  allocation.owned.reset(allocation.data = static_cast<std::byte*>(data));
  poison(allocation.data, bytes);
  allocation.address = is_pinned ? reinterpret_cast<uint64_t>(data)
                                 : kFirstRegion + (regions_++ << kRegionBits) + kStartInRegion;
  return add(std::move(allocation));
}

Allocation& Memory::pin(std::byte* data, uint64_t bytes, int device) {
  return add({reinterpret_cast<uint64_t>(data), bytes, device, true, data});
}

Allocation& Memory::add(Allocation allocation) {
  allocation.uses.reset(static_cast<Allocation::Uses*>(
      std::calloc((allocation.bytes / 16) + 2, sizeof(Allocation::Uses))));
  require(allocation.uses != nullptr, CUDA_ERROR_OUT_OF_MEMORY, "the host has too little memory");
  const uint64_t address = allocation.address;
  return allocations_[address] = std::move(allocation);
}

void Memory::free(const Allocation& allocation) {
  allocations_.erase(uint64_t{allocation.address});
}

Allocation* Memory::find(uint64_t address) {
  const auto after = allocations_.upper_bound(address);
  if (after == allocations_.begin()) return nullptr;
  Allocation& before = std::prev(after)->second;
  return before.holds(address, 1) ? &before : nullptr;
}

Allocation& Memory::holder(uint64_t address, uint64_t bytes) {
  Allocation* found = find(address);
  if (found != nullptr && found->holds(address, bytes)) return *found;
  constexpr CUresult kIllegal = CUDA_ERROR_ILLEGAL_ADDRESS;
  if (found == nullptr) {
    require(is_device_address(address), kIllegal, "{:#x} is neither device nor pinned memory",
            address);
    const uint64_t region = address >> kRegionBits << kRegionBits;
    found = find(region + kStartInRegion);
    require(found != nullptr, kIllegal, "{:#x} was {}", address,
            (region - kFirstRegion) >> kRegionBits < regions_ ? "freed" : "never allocated");
  }
  fail(kIllegal, "out of bounds: {} bytes at offset {} of an allocation of {}", bytes,
       static_cast<int64_t>(address - found->address), found->bytes);
}

uint64_t Memory::bytes_on(int device) const {
  uint64_t total = 0;
  for (const auto& [address, each] : allocations_)
    if (each.device == device && !each.is_pinned) total += each.bytes;
  return total;
}

}  // namespace onnxc::cuda_double
