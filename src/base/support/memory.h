// Memory limits and pages. Refuses memory that the system would grant and then kill the process for
// touching.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/support/checked.h"

namespace onnxc::inline base {

// What the machine and the process's cgroups have left, counting caches that can be dropped.
// `root` is the folder that holds proc and sys.
int64_t available_memory(const std::string& root = "");

// What a claim can have: that, or what ONNXC_MEMORY_MB leaves, less what is claimed already.
int64_t memory_left();

// Made before a block is allocated, and kept for as long as the block. Most cost a subtraction: the
// system is asked only once the thread has claimed a good part of what it last had left.
class MemoryClaim {
 public:
  MemoryClaim() = default;
  explicit MemoryClaim(int64_t bytes);  // Throws Kind::OutOfMemory.
  MemoryClaim(MemoryClaim&& other) noexcept;
  MemoryClaim& operator=(MemoryClaim&& other) noexcept;
  ~MemoryClaim();

 private:
  int64_t counted_bytes_ = 0;
};

// For lists whose length a model decides. Both throw Kind::OutOfMemory.
template <class T>
void reserve_checked(std::vector<T>& items, int64_t count) {
  const MemoryClaim claim(saturating_multiply(count, sizeof(T)));
  items.reserve(count);
}

template <class T>
void append_checked(std::vector<T>& items, T item) {
  if (items.size() == items.capacity()) reserve_checked(items, (2 * std::ssize(items)) + 1);
  items.push_back(std::move(item));
}

[[noreturn]] void fail_to_allocate(int64_t bytes);

// Has the C library give its free memory back to the system.
void return_free_memory();

// ---- Memory straight from the system

// At least `bytes` of zeros, to be freed with `munmap`; empty if there is no room. Large blocks are
// aligned to huge pages, and ask for them.
std::span<std::byte> map_pages(int64_t bytes);

// Whether so much could be allocated just now, under `ulimit -v`, `ulimit -d` or strict overcommit.
// For work that cannot recover from an allocation that fails.
bool has_room_for(int64_t bytes);

int64_t thread_stack_bytes();  // Of a new thread.

}  // namespace onnxc::inline base
