// Anonymous memory for code, weights, arenas and scratch. Large blocks ask for huge pages.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/support/memory.h"
#include "runtime/exec/high_water.h"

namespace onnxc::runtime {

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

}  // namespace onnxc::runtime
