// Walks a strided view of a tensor as chunks of element offsets, and moves elements by them.
//
// A chunk runs across rows, so that a view with short rows costs little more than one with long.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "base/support/interruption.h"
#include "base/tensor/tensor.h"

namespace onnxc::inline ir::eval {

// Calls `work(first, count)` on pieces of [0, size), in order. A few wide rows of a piece fit in
// L1.
template <class Work>
void for_each_chunk(int64_t size, const Work& work) {
  constexpr int64_t kChunk = 512;
  constexpr int64_t kBetweenChecks = kChunk << 10;
  for (int64_t first = 0; first < size; first += kChunk) {
    if (first % kBetweenChecks == kBetweenChecks - kChunk) check_interruption();
    work(first, std::min(kChunk, size - first));
  }
}

using Strides = std::vector<int64_t>;

Strides dense_strides(const Extents& extents);  // Row-major. All 0 if there are no elements.
// Those of a dense `from` seen as `to`. Each of its extents must be that of `to`, or 1.
Strides broadcast_strides(const Extents& from, const Extents& to);

// Gives start + position * strides for each position within `extents`, in row-major order.
class Offsets {
 public:
  Offsets(const Extents& extents, const Strides& strides, int64_t start = 0);

  // The caller may change them. They last until the next call.
  std::span<int64_t> next(int64_t count);

 private:
  struct Axis {
    int64_t extent;
    int64_t stride;
    int64_t position = 0;
  };
  void start_next_row();

  std::vector<Axis> axes_;  // Innermost first, with neighbours merged where they can be.
  int64_t row_start_;
  std::vector<int64_t> chunk_;
};

// Both take tensors of any one element type, and offsets that lie within them.
void pick_elements(Tensor& to, int64_t to_first, const Tensor& from,
                   std::span<const int64_t> from_offsets);
void transfer_elements(Tensor& to, std::span<const int64_t> to_offsets, const Tensor& from,
                       std::span<const int64_t> from_offsets);

// A new tensor with the elements of a view, which must lie within `from`.
Tensor copy_view(const Tensor& from, const Extents& extents, const Strides& strides,
                 int64_t start = 0);

}  // namespace onnxc::inline ir::eval
