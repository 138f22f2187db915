#include "frontend/operators/shared/formulas.h"

namespace onnxc::frontend {

Value widen(Value x) {
  return is_float(x.dtype()) && bit_width(x.dtype()) < 32 ? cast(x, DType::F32) : x;
}

Value to_real(Value x) { return is_float(x.dtype()) ? widen(x) : cast(x, DType::F64); }

Value zero_like(Value like) { return constant(like.graph(), Tensor::zeros(like.dtype(), {})); }

Value dim_like(Value like, Dim dim) {
  Graph& graph = like.graph();
  if (!dim.is_constant()) return cast(dim_value(graph, dim), like.dtype());
  return constant(graph, Tensor::of_integers(like.dtype(), {}, {dim.constant()}));
}

Value mean_over(Value x, const Axes& axes) {
  Dim count = 1;
  for (const int axis : axes) count = count * x.dim(axis);
  // As in ONNX Runtime, the mean of nothing is 0.
  return reduce_sum(x, axes) / dim_like(x, max(count, 1));
}

Value along_axis(Value vector, int axis, int rank) {
  Shape shape(rank, 1);
  shape[axis] = vector.dim(0);
  return reshape(vector, shape);
}

Value fit_to(const Node& node, Value x, const Shape& shape) {
  const int missing = static_cast<int>(shape.size()) - x.rank();
  constexpr std::string_view kMessage = "{} cannot be broadcast to {}";
  node.require(at_least(missing, 0), Kind::ShapeMismatch, kMessage, x, shape);
  Shape fitted(shape.size(), 1);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim dim = x.dim(axis);
    if (dim == 1) continue;
    const Dim wanted = shape[missing + axis];
    node.require(dim.is_constant() ? equal(dim, wanted) : equal(dim, wanted) || equal(dim, 1),
                 Kind::ShapeMismatch, kMessage, x, shape);
    fitted[missing + axis] = wanted;
  }
  return broadcast_to(x, fitted);
}

Value second_operand(const Node& node, TypeSet types) {
  const Value b = node.input(1, types);
  if (node.opset() >= 7 || !node.flag("broadcast") || !node.has("axis")) return b;
  const Value a = node.input(0);
  const int axis = node.axis("axis", {}, a.rank());
  Shape shape = b.shape();
  shape.resize(std::max(b.rank(), a.rank() - axis), 1);
  return reshape(b, shape);
}

int axis_input(const Node& node, int index, int rank) {
  const Value axis = node.scalar_input(index, kIndices);
  if (rank != 1) {
    const Integers axes = node.axis_list(index);
    return checked_axis(axes.empty() ? 0 : axes.front(), rank);  // A probe may guess any length.
  }
  require_between(node, axis, -1, 0, "the axis");
  return 0;
}

Value move_axis(Value x, int from, int to) {
  Axes order = axis_range(0, x.rank());
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return transpose(x, order);
}

Value flatten_all(Value x) { return reshape(x, {product(x.shape())}); }

Value with_length(Value x, int axis, Dim length, Value fill) {
  const Shape before(x.rank(), 0);
  Shape after = before;
  after[axis] = length - x.dim(axis);
  return pad(x, fill ? fill : scalar_like(x, 0), before, after);
}

void require_between(const Node& node, Value integers, Dim least, Dim most, std::string_view what) {
  constexpr std::string_view kMessage = "{} must be from {} to {}, but is {}";
  const Value wide = cast(integers, DType::I64);
  const Axes all = axis_range(0, wide.rank());
  // Without the clamps, an empty tensor would give the extremes of i64.
  const Dim lowest = node.dim_of(minimum(reduce_min(wide, all), dim_value(node.graph(), least)));
  node.require(at_least(lowest, least), Kind::IndexOutOfRange, kMessage, what, least, most, lowest);
  const Dim highest = node.dim_of(maximum(reduce_max(wide, all), dim_value(node.graph(), most)));
  node.require(at_most(highest, most), Kind::IndexOutOfRange, kMessage, what, least, most, highest);
}

Value list_input(const Node& node, int index, std::string_view name, Dim length, TypeSet types) {
  const Value list = node.input_of_rank(index, 1, types);
  node.require(equal(list.dim(0), length), Kind::ShapeMismatch,
               "input '{}' has {} values, but must have {}", name, list.dim(0), length);
  return reshape(list, {length});
}

Value input_of_shape(const Node& node, int index, const Shape& shape, TypeSet types) {
  const Value x = node.input_of_rank(index, static_cast<int>(shape.size()), types);
  for (int axis = 0; axis < x.rank(); ++axis) {
    node.require(equal(x.dim(axis), shape[axis]), Kind::ShapeMismatch,
                 "input {} is {}, but must have the shape {}", index, x, shape);
  }
  return reshape(x, shape);
}

Value parameter_of_shape(const Node& node, int index, const Shape& shape) {
  const Value x = input_of_shape(node, index, shape, kFloats);
  node.expect_same_dtype(node.operand(0), x);
  return widen(x);
}

Shape sizes_input(const Node& node, int index, std::string_view name, int length) {
  Shape sizes = as_dims(list_input(node, index, name, length, kIndices));
  for (const Dim size : sizes) {
    node.require(at_least(size, 0), Kind::InvalidValue,
                 "input '{}' is {}, but no size may be negative", name, sizes);
  }
  return sizes;
}

Axes listed_axes(const Node& node, int rank) {
  const Integers axes = node.integers("axes", {});
  return axes.empty() ? axis_range(0, rank) : checked_axes(axes, rank);
}

}  // namespace onnxc::frontend
