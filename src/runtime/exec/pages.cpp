#include "runtime/exec/pages.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "base/support/memory.h"

namespace onnxc::runtime {
namespace {

constexpr int64_t kAddressSpaceBytes = int64_t{1} << 57;

}  // namespace

void Pages::grow(int64_t bytes) {
  if (bytes > kAddressSpaceBytes) fail_to_allocate(bytes);
  // Leave headroom, or a size that creeps up would be mapped anew on every call.
  const int64_t wanted = std::max(bytes, size_ + (size_ / 4));
  release();
  MemoryClaim claim(bytes);
  const std::span<std::byte> pages = map_pages(wanted);
  if (pages.empty()) fail_to_allocate(bytes);
  data_ = pages.data();
  size_ = std::ssize(pages);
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
                 .advice = "Allow executable memory, link the model as a shared library (--emit "
                           "so), or compile it with -O0."});
  }
  auto* begin = reinterpret_cast<char*>(data_);
  __builtin___clear_cache(begin, begin + size_);
}

}  // namespace onnxc::runtime
