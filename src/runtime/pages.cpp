#include "runtime/pages.h"

#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "support/checked.h"

namespace onnxc {
namespace {

constexpr int64_t kHugePageBytes = int64_t{2} << 20;
constexpr int64_t kAddressSpaceBytes = int64_t{1} << 57;

// Both return null where there is no room.
std::byte* map(int64_t bytes) {
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return data == MAP_FAILED ? nullptr : static_cast<std::byte*>(data);
}

std::byte* map_huge(int64_t bytes) {
  std::byte* wide = map(bytes + kHugePageBytes);
  if (wide == nullptr) return nullptr;
  const auto before = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(wide) % kHugePageBytes);
  std::byte* data = wide + before;
  if (before != 0) munmap(wide, before);
  munmap(data + bytes, kHugePageBytes - before);
  madvise(data, bytes, MADV_HUGEPAGE);  // Only a hint: small pages work too.
  return data;
}

}  // namespace

void Pages::grow(int64_t bytes) {
  if (bytes > kAddressSpaceBytes) fail_to_allocate(bytes);
  // Leave headroom, or a size that creeps up would be mapped anew on every call.
  const int64_t wanted = std::max(bytes, size_ + (size_ / 4));
  release();
  MemoryClaim claim(bytes);
  const bool huge = wanted >= kHugePageBytes / 2;
  const int64_t size = round_up(wanted, huge ? kHugePageBytes : sysconf(_SC_PAGESIZE));
  data_ = huge ? map_huge(size) : map(size);
  if (data_ == nullptr) fail_to_allocate(bytes);
  size_ = size;
  claim_ = std::move(claim);
}

void Pages::release() {
  if (data_ != nullptr) munmap(data_, size_);
  data_ = nullptr;
  size_ = 0;
  claim_ = {};
}

void Pages::make_executable() {
  if (mprotect(data_, size_, PROT_READ | PROT_EXEC) != 0) {
    const std::string cause = std::generic_category().message(errno);
    throw Error({.kind = Kind::UnsupportedCpu,
                 .message = fmt::format("this system does not let onnxc run its code: {}", cause),
                 .advice = "Allow executable memory, or compile with -O0."});
  }
  auto* begin = reinterpret_cast<char*>(data_);
  __builtin___clear_cache(begin, begin + size_);
}

}  // namespace onnxc
