#include "ir/padding.h"

namespace onnxc::inline ir {
namespace {

// One past the last position that the window reads.
Dim end_of_reads(const Window& window, const Shape& result, size_t axis) {
  return (result[axis + 2] - 1) * window.strides[axis] +
         (window.sizes[axis] - 1) * window.dilations[axis] + 1 - window.before[axis];
}

}  // namespace

bool stays_inside(const Window& window, const Shape& operand, const Shape& result, size_t axis) {
  return (at_most(window.before[axis], 0) &&
          at_most(end_of_reads(window, result, axis), operand[axis + 2]))
      .proved();
}

Shape absorb_padding(Window& window, const Shape& operand, const Shape& result, Shape& before) {
  Shape shape = operand;
  for (size_t axis = 0; axis < window.sizes.size(); ++axis) {
    before[axis + 2] = max(window.before[axis], 0);
    window.before[axis] = window.before[axis] - before[axis + 2];
    shape[axis + 2] = max(before[axis + 2] + shape[axis + 2], end_of_reads(window, result, axis));
  }
  return shape;
}

}  // namespace onnxc::inline ir
