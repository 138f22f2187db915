#include "base/support/address_space.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/support/checked.h"

namespace onnxc::inline base {
namespace {

constexpr int64_t kHugePageBytes = int64_t{2} << 20;

// Both return null where there is no room.
std::byte* map(int64_t bytes, int flags = 0) {
  void* data =
      ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  return data == MAP_FAILED ? nullptr : static_cast<std::byte*>(data);
}

std::byte* map_huge(int64_t bytes) {
  std::byte* wide = map(bytes + kHugePageBytes);
  if (wide == nullptr) return nullptr;
  const auto before = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(wide) % kHugePageBytes);
  std::byte* data = wide + before;
  if (before != 0) ::munmap(wide, before);
  ::munmap(data + bytes, kHugePageBytes - before);
  ::madvise(data, bytes, MADV_HUGEPAGE);  // Only a hint: small pages work too.
  return data;
}

}  // namespace

std::span<std::byte> map_pages(int64_t bytes) {
  const bool huge = bytes >= kHugePageBytes / 2;
  const int64_t size = round_up(bytes, huge ? kHugePageBytes : ::sysconf(_SC_PAGESIZE));
  std::byte* data = huge ? map_huge(size) : map(size);
  return {data, data == nullptr ? 0 : static_cast<size_t>(size)};
}

bool has_room_for(int64_t bytes) {
  // The flag turns off only the guess that refuses a single block larger than the machine.
  std::byte* data = map(bytes, MAP_NORESERVE);
  if (data != nullptr) ::munmap(data, bytes);
  return data != nullptr;
}

int64_t thread_stack_bytes() {
  pthread_attr_t defaults;
  size_t stack_bytes = 0;
  ::pthread_attr_init(&defaults);
  ::pthread_attr_getstacksize(&defaults, &stack_bytes);
  ::pthread_attr_destroy(&defaults);
  return static_cast<int64_t>(stack_bytes);
}

}  // namespace onnxc::inline base
