#include "ir/evaluator/offsets.h"

#include <cstring>

#include "base/support/diagnostic.h"
#include "base/tensor/rows.h"

namespace onnxc::inline ir::eval {
namespace {

template <size_t kBytes, class Place>
void move_bytes(std::byte* to, Place place, const std::byte* from,
                std::span<const int64_t> offsets) {
  for (size_t i = 0; i < offsets.size(); ++i)
    std::memcpy(to + (place(i) * kBytes), from + (offsets[i] * kBytes), kBytes);
}

// to[place(i)] = from[offsets[i]]
template <class Place>
void move_elements(Tensor& to, Place place, const Tensor& from, std::span<const int64_t> offsets) {
  ONNXC_CHECK(to.dtype() == from.dtype());
  if (from.dtype() != DType::String) {
    const int bits = bit_width(from.dtype());
    if (bits == 8) return move_bytes<1>(to.mutable_bytes(), place, from.bytes(), offsets);
    if (bits == 16) return move_bytes<2>(to.mutable_bytes(), place, from.bytes(), offsets);
    if (bits == 32) return move_bytes<4>(to.mutable_bytes(), place, from.bytes(), offsets);
    if (bits == 64) return move_bytes<8>(to.mutable_bytes(), place, from.bytes(), offsets);
  }
  for (size_t i = 0; i < offsets.size(); ++i) copy_elements(to, place(i), from, offsets[i], 1);
}

}  // namespace

Strides dense_strides(const Extents& extents) {
  Strides strides(extents.size());
  int64_t stride = element_count(extents) == 0 ? 0 : 1;
  for (size_t axis = extents.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= extents[axis];
  }
  return strides;
}

Strides broadcast_strides(const Extents& from, const Extents& to) {
  ONNXC_CHECK(from.size() == to.size());
  Strides strides = dense_strides(from);
  for (size_t axis = 0; axis < from.size(); ++axis) {
    ONNXC_CHECK(from[axis] == to[axis] || from[axis] == 1);
    if (from[axis] == 1) strides[axis] = 0;
  }
  return strides;
}

Offsets::Offsets(const Extents& extents, const Strides& strides, int64_t start)
    : row_start_(start) {
  const bool empty = element_count(extents) == 0;
  for (size_t axis = extents.size(); axis-- > 0 && !empty;) {
    if (extents[axis] == 1) continue;
    if (!axes_.empty() && strides[axis] == axes_.back().stride * axes_.back().extent) {
      axes_.back().extent *= extents[axis];
    } else {
      axes_.push_back({extents[axis], strides[axis]});
    }
  }
  if (axes_.empty()) axes_.push_back({1, 0});
}

std::span<int64_t> Offsets::next(int64_t count) {
  chunk_.resize(count);
  Axis& row = axes_.front();
  const int64_t stride = row.stride;
  for (int64_t done = 0; done < count;) {
    const int64_t length = std::min(count - done, row.extent - row.position);
    const int64_t first = row_start_ + (row.position * stride);
    int64_t* const offsets = chunk_.data() + done;
    for (int64_t i = 0; i < length; ++i) offsets[i] = first + (i * stride);
    done += length;
    row.position += length;
    if (row.position == row.extent) start_next_row();
  }
  return chunk_;
}

void Offsets::start_next_row() {
  axes_.front().position = 0;
  for (Axis& axis : std::span(axes_).subspan(1)) {
    row_start_ += axis.stride;
    if (++axis.position < axis.extent) return;
    row_start_ -= axis.stride * axis.extent;
    axis.position = 0;
  }
}

void pick_elements(Tensor& to, int64_t to_first, const Tensor& from,
                   std::span<const int64_t> from_offsets) {
  const auto place = [to_first](size_t i) { return to_first + static_cast<int64_t>(i); };
  move_elements(to, place, from, from_offsets);
}

void transfer_elements(Tensor& to, std::span<const int64_t> to_offsets, const Tensor& from,
                       std::span<const int64_t> from_offsets) {
  move_elements(to, [to_offsets](size_t i) { return to_offsets[i]; }, from, from_offsets);
}

Tensor copy_view(const Tensor& from, const Extents& extents, const Strides& strides,
                 int64_t start) {
  Tensor result = Tensor::uninitialized(from.dtype(), extents);
  Offsets offsets(extents, strides, start);
  for_each_chunk(result.size(), [&](int64_t first, int64_t count) {
    pick_elements(result, first, from, offsets.next(count));
  });
  return result;
}

}  // namespace onnxc::inline ir::eval
