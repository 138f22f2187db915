#include "base/support/memory.h"

#include <fmt/core.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <limits>
#include <optional>

#include "base/support/cgroup.h"
#include "base/support/file.h"
#include "base/support/posix.h"
#include "base/support/text.h"

namespace onnxc::inline base {
namespace {

constexpr int64_t kMiB = int64_t{1} << 20;
constexpr int64_t kUnlimited = std::numeric_limits<int64_t>::max();
constexpr int64_t kKeptFree = 4 * kMiB;  // For all that no claim covers, such as the message.
constexpr int64_t kMaxCredit = 256 * kMiB;
constexpr int64_t kBookkeeping = 256;  // What even an empty block costs, with its owner.

std::atomic<int64_t> claimed_in_large_blocks = 0;
thread_local int64_t credit = 16 * kMiB;

std::optional<int64_t> users_limit() {
  const std::string setting = environment_variable("ONNXC_MEMORY_MB");
  if (setting.empty()) return std::nullopt;
  const std::optional<int64_t> limit = parse_number<int64_t>(setting);
  if (limit && *limit > 0) return saturating_multiply(*limit, kMiB);
  throw Error({.kind = Kind::BadArgument,
               .message = fmt::format("ONNXC_MEMORY_MB cannot be '{}'", setting),
               .expected = "a whole number of mebibytes, such as 2000"});
}

// MemAvailable leaves out ZFS's cache, which shrinks on demand. Lines are "NAME TYPE NUMBER".
int64_t droppable_by_zfs(const std::string& root) {
  const std::string facts = try_read_file(root + "/proc/spl/kstat/zfs/arcstats").value_or("");
  const std::vector<std::string_view> words = split(facts, " \n");
  const auto number = [&](std::string_view name) {
    const auto found = std::find(words.begin(), words.end(), name);
    return words.end() - found < 3 ? 0 : parse_number<int64_t>(found[2]).value_or(0);
  };
  return std::max<int64_t>(number("size") - number("c_min"), 0);
}

[[noreturn]] void refuse(int64_t bytes, std::string expected) {
  throw Error({.kind = Kind::OutOfMemory,
               .message = fmt::format("cannot allocate {} bytes ({:.1f} MiB)", bytes,
                                      static_cast<double>(bytes) / kMiB),
               .expected = std::move(expected),
               .advice = "Use smaller inputs or a smaller batch, or let the process have more."});
}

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

int64_t available_memory(const std::string& root) {
  const std::string facts = try_read_file(root + "/proc/meminfo").value_or("");
  const std::optional<int64_t> kilobytes = number_after(facts, "MemAvailable:");
  const int64_t swap = number_after(facts, "SwapFree:").value_or(0) * 1024;
  return std::min(kilobytes ? (*kilobytes * 1024) + swap + droppable_by_zfs(root) : kUnlimited,
                  cgroup_memory_left(swap, root).value_or(kUnlimited));
}

// The system counts a block only once it is touched.
int64_t memory_left() {
  const std::string status = try_read_file("/proc/self/status").value_or("");
  const int64_t touched =
      (number_after(status, "RssAnon:").value_or(0) + number_after(status, "VmSwap:").value_or(0)) *
      1024;
  const std::optional<int64_t> limit = users_limit();
  const int64_t available = limit ? *limit - touched : available_memory();
  return std::max<int64_t>(
      available - std::max<int64_t>(claimed_in_large_blocks - touched, 0) - kKeptFree, 0);
}

MemoryClaim::MemoryClaim(int64_t bytes) {
  const int64_t cost = saturating_add(bytes, kBookkeeping);
  if (cost > credit) {
    const int64_t room = memory_left();
    if (cost > room) refuse(bytes, fmt::format("at most the {} MiB that are left", room / kMiB));
    credit = cost + std::min((room - cost) / 8, kMaxCredit);
  }
  credit -= cost;
  if (bytes >= kMiB) claimed_in_large_blocks += counted_bytes_ = bytes;
}

MemoryClaim::MemoryClaim(MemoryClaim&& other) noexcept
    : counted_bytes_(std::exchange(other.counted_bytes_, 0)) {}

MemoryClaim& MemoryClaim::operator=(MemoryClaim&& other) noexcept {
  std::swap(counted_bytes_, other.counted_bytes_);
  return *this;
}

MemoryClaim::~MemoryClaim() {
  if (counted_bytes_ != 0) claimed_in_large_blocks -= counted_bytes_;
}

void fail_to_allocate(int64_t bytes) { refuse(bytes, ""); }

void return_free_memory() {
#ifdef __GLIBC__
  ::malloc_trim(0);
#endif
}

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
