#include "runtime/exec/guard_pages.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <vector>

#include "base/support/checked.h"
#include "base/support/posix.h"

namespace onnxc::runtime {
namespace {

constexpr int64_t kGuardBytes = int64_t{64} << 10;  // Whole pages of any size.

}  // namespace

bool GuardPages::are_wanted() { return environment_variable("ONNXC_GUARD_PAGES") == "1"; }

std::byte* GuardPages::room(size_t number, int64_t bytes, Side side) {
  if (number == blocks_.size()) blocks_.emplace_back();
  Pages& block = blocks_[number];
  if (bytes + (2 * kGuardBytes) > block.size()) {
    block.reserve(bytes + (2 * kGuardBytes));
    for (std::byte* guard : {block.data(), block.data() + block.size() - kGuardBytes})
      ONNXC_CHECK(::mprotect(guard, kGuardBytes, PROT_NONE) == 0);
  }
  return block.data() + (side == Side::Start ? kGuardBytes : block.size() - kGuardBytes - bytes);
}

void GuardPages::call(const plan::CallKernel& call, const Buffers& buffers,
                      std::span<void*> addresses, std::span<std::byte*> scratch,
                      int64_t scratch_bytes, const std::function<void()>& run) {
  const std::vector<void*> real(addresses.begin(), addresses.end());
  std::map<plan::BufferId, std::byte*> copies;
  for (const Side side : {Side::Start, Side::End}) {
    size_t rooms = 0;
    for (std::byte*& own : scratch) {
      own = room(rooms++, round_up(scratch_bytes, kBufferAlignment), side);
      std::memset(own, 0, kScratchHeaderBytes);
    }
    copies.clear();
    for (size_t i = 0; i < call.buffers.size(); ++i) {
      const plan::BufferId id = call.buffers[i].buffer;
      const std::span<std::byte> whole = buffers.bytes_of(id);
      if (!copies.contains(id)) {
        const int64_t alignment = buffers.is_weights(id) ? kBufferAlignment : 1;
        copies[id] = room(rooms++, round_up(std::ssize(whole), alignment), side);
        std::copy(whole.begin(), whole.end(), copies[id]);
      }
      addresses[i] = copies[id] + (static_cast<std::byte*>(real[i]) - whole.data());
    }
    run();
  }
  for (const auto& [id, copy] : copies) {
    const std::span<std::byte> whole = buffers.bytes_of(id);
    if (whole.empty() || std::memcmp(whole.data(), copy, whole.size()) == 0) continue;
    ONNXC_CHECK(!buffers.is_weights(id));
    std::memcpy(whole.data(), copy, whole.size());
  }
}

}  // namespace onnxc::runtime
