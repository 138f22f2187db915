#include "frontend/operators/shared/formulas.h"

namespace onnxc::frontend {

Value widen(Value x) {
  return is_float(x.dtype()) && bit_width(x.dtype()) < 32 ? cast(x, DType::F32) : x;
}

Value to_real(Value x) { return is_float(x.dtype()) ? widen(x) : cast(x, DType::F64); }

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

}  // namespace onnxc::frontend
