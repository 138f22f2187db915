#include "ptx/global_memory.h"

#include <cstring>

#include "ptx/fault.h"

namespace onnxc::cuda_double {

void GlobalMemory::start_block() {
  block_ = ++memory_.blocks_run;
  handshake_ = {};
  has_released_.push_back(false);
}

void GlobalMemory::fence() {
  handshake_.has_fenced_stores = handshake_.has_stored;
  handshake_.has_acquired = handshake_.has_run_atomic;
}

Allocation& GlobalMemory::reach(uint64_t address, int bytes) const {
  Allocation& allocation = memory_.holder(address, bytes);
  require(allocation.is_pinned || allocation.device == device_, CUDA_ERROR_ILLEGAL_ADDRESS,
          "{:#x} is memory of card {}", address, allocation.device);
  return allocation;
}

void GlobalMemory::catch_up(Allocation::Uses& uses) const {
  if (uses.block < first_block_) uses = {};
  if (uses.own != 0) {
    uses.others |= uses.own;
    uses.unreleased &= ~uses.own;
    if (!has_released_[uses.block - first_block_]) uses.unreleased |= uses.own;
    uses.own = 0;
  }
  uses.block = block_;
}

void GlobalMemory::report(const Allocation::Uses& uses, uint64_t offset) const {
  require((uses.constant & (uses.own | uses.others | uses.atomic)) == 0, CUDA_ERROR_LAUNCH_FAILED,
          "the launch both stores to offset {} of an allocation and reads it with ld.global.nc",
          offset);
  fail(CUDA_ERROR_LAUNCH_FAILED, "race: another block stored to offset {} of an allocation, and {}",
       offset,
       uses.unreleased != 0 ? "did not then fence and run an atomic"
                            : "this one has not run an atomic and then fenced");
}

template <GlobalMemory::Use kUse>
void GlobalMemory::locate(const Request& request, Places& places, const Chunks* values) {
  const int bytes = request.bytes;
  const bool has_acquired = handshake_.has_acquired;
  uint64_t start = 0;
  uint64_t starts = 0;  // How many offsets leave room for the access.
  std::byte* data = nullptr;
  Allocation::Uses* all_uses = nullptr;
  for_lanes(request.lanes, [&](int lane) {
    const uint64_t address = request.addresses[lane];
    if (address - start >= starts) [[unlikely]] {
      const Allocation& allocation = reach(address, bytes);
      start = allocation.address;
      starts = allocation.bytes - bytes + 1;
      data = allocation.data;
      all_uses = allocation.uses.get();
    }
    std::byte* place = places[lane] = data + (address - start);
    Allocation::Uses& uses = all_uses[(address / 16) - (start / 16)];
    if (kUse == Use::Read && uses.block < first_block_) return;
    if (uses.block != block_) catch_up(uses);
    const auto mask = static_cast<uint16_t>(((1U << bytes) - 1) << (address % 16));
    if (kUse == Use::Constant) uses.constant |= mask;
    if (kUse == Use::Store) uses.own |= mask;
    if (kUse == Use::Atomic) uses.atomic |= mask;
    const bool races = (mask & (has_acquired ? uses.unreleased : uses.others)) != 0 &&
                       (kUse != Use::Store || std::memcmp(place, &(*values)[lane], bytes) != 0);
    if (races || (uses.constant & (uses.own | uses.others | uses.atomic)) != 0)
      report(uses, address - start);
  });
}

void GlobalMemory::locate(const Request& request, Use use, Places& places, const Chunks* values) {
  switch (use) {
    case Use::Read:
      locate<Use::Read>(request, places, values);
      return;
    case Use::Constant:
      locate<Use::Constant>(request, places, values);
      return;
    case Use::Store:
      handshake_.has_stored = true;
      locate<Use::Store>(request, places, values);
      return;
    case Use::Atomic:
      handshake_.has_run_atomic = true;
      if (handshake_.has_fenced_stores) has_released_.back() = true;
      locate<Use::Atomic>(request, places, values);
      return;
  }
}

}  // namespace onnxc::cuda_double
