// Where a tensor's elements are. Reshapes, transposes, slices and broadcasts only change this.
#pragma once

#include <cstdint>
#include <optional>

#include "ir/primitive.h"

namespace onnxc::opt {

struct View {
  enum class Source : uint8_t {
    Buffer,    // `id` is a buffer of the plan.
    Constant,  // `id` is a value that is computed at compile time.
    Position,  // Each element is its own offset, as in an iota.
  };
  Source source = Source::Buffer;
  int32_t id = 0;
  DType dtype = DType::F32;
  Shape shape;
  Shape strides;  // In elements; 0 along an axis of size 1.
  Dim offset;
};

// An order lists the axes as they lie in memory, outermost first.
Axes row_major(size_t rank);
Axes nhwc(size_t rank);  // Channels last, at any rank.

View dense_view(DType dtype, const Shape& shape, const Axes& order);
bool is_row_major(const View& view);

// None if the primitive is a Reshape that merges axes which the view does not walk as one.
std::optional<View> apply_view(View view, const Primitive& primitive);

// The part of `view` with this shape that begins at `starts`.
View part_of(View view, const Shape& starts, const Shape& shape);

// Axis i of the result is axis order[i] of `dims`.
Shape permuted(const Shape& dims, const Axes& order);

}  // namespace onnxc::opt
