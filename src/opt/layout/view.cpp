#include "opt/layout/view.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace onnxc::opt {
namespace {

View with_shape(View view, const Shape& shape) {
  view.shape = shape;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    if (shape[axis] == 1) view.strides[axis] = 0;
  return view;
}

// Axes that the view walks as one.
struct Run {
  Dim extent;
  Dim stride;
};

std::vector<Run> runs_of(const View& view) {
  std::vector<Run> runs;
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    const Run next = {view.shape[axis], view.strides[axis]};
    if (next.extent == 1) continue;
    if (!runs.empty() && runs.back().stride == next.stride * next.extent) {
      runs.back() = {runs.back().extent * next.extent, next.stride};
    } else {
      runs.push_back(next);
    }
  }
  return runs;
}

// The new axes must cut each run into pieces. The outermost run takes whatever is left.
std::optional<View> reshaped(View view, const Shape& shape) {
  std::vector<Run> runs = runs_of(view);
  if (runs.empty()) runs.push_back({1, 0});
  view.strides.assign(shape.size(), 0);
  Dim covered = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    view.strides[axis] = runs.back().stride * covered;
    covered = covered * shape[axis];
    if (runs.size() > 1 && covered == runs.back().extent) {
      runs.pop_back();
      covered = 1;
    }
  }
  if (runs.size() > 1) return std::nullopt;
  return with_shape(std::move(view), shape);
}

}  // namespace

Axes row_major(size_t rank) {
  Axes order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Axes nhwc(size_t rank) {
  Axes order = row_major(rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

View dense_view(DType dtype, const Shape& shape, const Axes& order) {
  View view = {.dtype = dtype, .strides = Shape(shape.size())};
  Dim stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    view.strides[*axis] = stride;
    stride = stride * shape[*axis];
  }
  return with_shape(std::move(view), shape);
}

bool is_row_major(const View& view) {
  const std::vector<Run> runs = runs_of(view);
  return runs.empty() || (runs.size() == 1 && runs.front().stride == 1);
}

std::optional<View> apply_view(View view, const Primitive& primitive) {
  const Shape& shape = primitive.type.shape;
  if (primitive.op() == Op::Reshape) return reshaped(std::move(view), shape);
  if (const auto* transpose = std::get_if<Transpose>(&primitive.operation)) {
    view.strides = permuted(view.strides, transpose->order);
  } else if (const auto* slice = std::get_if<Slice>(&primitive.operation)) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      view.offset = view.offset + slice->starts[axis] * view.strides[axis];
      if (shape[axis] != 1) view.strides[axis] = view.strides[axis] * slice->steps[axis];
    }
  } else {
    // An axis that turns out to have size 1 gets stride 0.
    for (size_t axis = 0; axis < shape.size(); ++axis)
      if (view.shape[axis] != shape[axis])
        view.strides[axis] = view.strides[axis] * max(min(view.shape[axis] - 1, 1), 0);
  }
  return with_shape(std::move(view), shape);
}

View part_of(View view, const Shape& starts, const Shape& shape) {
  for (size_t axis = 0; axis < shape.size(); ++axis)
    view.offset = view.offset + starts[axis] * view.strides[axis];
  return with_shape(std::move(view), shape);
}

Shape permuted(const Shape& dims, const Axes& order) {
  Shape result;
  result.reserve(order.size());
  for (const int axis : order) result.push_back(dims[axis]);
  return result;
}

}  // namespace onnxc::opt
