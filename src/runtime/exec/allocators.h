// Where a run's memory comes from: pages from the system, and recycled blocks for heap tensors.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "base/support/memory.h"
#include "base/tensor/tensor.h"

namespace onnxc::runtime {

// An executor reviews its memory after this many runs.
inline constexpr int kRunsBetweenReviews = 32;

// Tells when the memory that was once needed is far more than the latest runs have needed.
class HighWater {
 public:
  void note(int64_t bytes) { recent_ = std::max(recent_, bytes); }

  // Begins a new period. If this is true, it forgets the earlier ones.
  bool has_fallen() {
    constexpr int64_t kNotWorthIt = int64_t{256} << 10;
    const int64_t recent = std::exchange(recent_, 0);
    const bool fallen = highest_ - recent > (recent / 8) + kNotWorthIt;
    highest_ = fallen ? 0 : std::max(highest_, recent);
    return fallen;
  }

 private:
  int64_t recent_ = 0;
  int64_t highest_ = 0;
};

// Anonymous memory for code, weights, arenas and scratch. Large blocks ask for huge pages.
class Pages {
 public:
  Pages() = default;
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages() { release(); }

  std::byte* data() const { return data_; }  // Aligned to a page.
  int64_t size() const { return size_; }

  // Makes room for `bytes`, and does not shrink. Growing loses the contents, and gives zeros.
  // Throws Kind::OutOfMemory.
  void reserve(int64_t bytes) {
    need_.note(bytes);
    if (bytes > size_) grow(bytes);
  }

  // Frees it all if far less has been asked for since the last call than before, and says so.
  bool free_if_oversized() {
    const bool oversized = need_.has_fallen();
    if (oversized) release();
    return oversized;
  }

  // Makes what has been written runnable, and no longer writable.
  void make_executable();

 private:
  void grow(int64_t bytes);
  void release();

  std::byte* data_ = nullptr;
  int64_t size_ = 0;
  MemoryClaim claim_;
  HighWater need_;
};

// Large blocks come back when their last tensor is gone, even one that the caller was given, so
// that a repeated run does not fault in fresh pages for its outputs.
class Recycler {
 public:
  Recycler();

  // Of rank 1. Idle blocks give way to a new one, so the total stays within 8 MB of what was once
  // in use.
  Tensor allocate(DType dtype, int64_t elements);

  // Frees the blocks that have lain idle since the last call.
  void trim();

 private:
  struct Idle;
  std::shared_ptr<Idle> idle_;  // Tensors may outlive it, on any thread.
};

}  // namespace onnxc::runtime
