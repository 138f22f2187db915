// The builder for any primitive, for sources and for element-wise work.
#include <fmt/core.h>

#include "ir/builder/emit.h"
#include "ir/dim_walk.h"

namespace onnxc::inline ir {

Value build(Graph& graph, const Operation& operation, std::vector<Value> operands,
            const TypeHint& hint) {
  guard_type(graph, operation, operands, hint);
  if (is_elementwise(op_of(operation))) {
    std::vector<Shape> shapes;
    for (const Value operand : operands) shapes.push_back(builder::shape_of(operand));
    const Shape shape = broadcast_shapes(graph, shapes);
    for (Value& operand : operands) operand = builder::stretched(operand, shape);
  } else {
    for (Value& operand : operands) operand = builder::retyped(operand, operand.shape());
  }
  const auto resolve = [&](Dim dim) { return graph.resolve(dim); };
  return builder::emit(graph, map_dims(operation, resolve), operands, hint);
}

Value input(Graph& graph, std::string name, Type type) {
  builder::check_rank(type.shape.size());
  for (int axis = 0; type.is_tensor() && axis < std::ssize(type.shape); ++axis) {
    if (type.shape[axis] != kUnknownExtent) continue;
    type.shape[axis] =
        graph.dims().new_symbol(fmt::format("{}_{}", name, axis),
                                fmt::format("dimension {} of input '{}'", axis, printable(name)));
  }
  std::vector<Binding> bindings = builder::unbound_extents(graph, type);
  return graph.add(Input{std::move(name)}, {}, std::move(type), std::move(bindings));
}

Value constant(Graph& graph, Tensor tensor) {
  builder::check_rank(tensor.rank());
  const Operation operation = Constant{std::move(tensor)};
  return graph.add(operation, {}, infer_type(graph, operation, {}));
}

Value scalar(Graph& graph, DType dtype, double number) {
  if (!builder::is_number(dtype) && dtype != DType::Bool)
    throw Error(Kind::TypeMismatch,
                fmt::format("an operand has {} elements, but must be numbers", name_of(dtype)));
  return constant(graph, Tensor::of_floats(dtype, {}, {number}));
}

Value scalar_like(Value value, double number) {
  return scalar(value.graph(), value.dtype(), number);
}

Value full(Value scalar, const Shape& shape) { return broadcast_to(reshape(scalar, {}), shape); }

Value iota(Graph& graph, Dim count) { return build(graph, Iota{}, {}, {.shape = Shape{count}}); }

Value iota(Graph& graph, const Shape& shape, int axis) {
  axis = builder::checked_axis(graph, axis, shape.size());
  Shape along_axis(shape.size(), 1);
  along_axis[axis] = shape[axis];
  return builder::retyped(iota(graph, shape[axis]), along_axis);
}

Value dim_value(Graph& graph, Dim dim) {
  return builder::from_dims(graph, {.dtype = DType::I64}, {dim});
}

Value dims_value(Graph& graph, const Shape& dims) {
  return builder::from_dims(graph, {.dtype = DType::I64, .shape = {std::ssize(dims)}}, dims);
}

Shape broadcast_shapes(Graph& graph, std::span<const Shape> shapes) {
  if (shapes.empty()) return {};
  Shape result = graph.resolve(shapes[0]);
  for (const Shape& shape : shapes.subspan(1)) {
    if (shape == result) continue;
    result = builder::broadcast_pair(graph, result, shape, "cannot broadcast {} with {}",
                                     {result, shape});
  }
  return result;
}

Value unary(UnaryOp op, Value x) {
  const bool rounds = op >= UnaryOp::Floor && op <= UnaryOp::Round;
  if (rounds && is_integer(x.dtype())) return builder::retyped(x, builder::shape_of(x));
  return build(x.graph(), Unary{op}, {x});
}

Value binary(BinaryOp op, Value a, Value b) { return build(a.graph(), Binary{op}, {a, b}); }
Value compare(CompareOp op, Value a, Value b) { return build(a.graph(), Compare{op}, {a, b}); }

Value select(Value condition, Value if_true, Value if_false) {
  return build(condition.graph(), Select{}, {condition, if_true, if_false});
}

Value cast(Value x, DType dtype, Narrowing narrowing) {
  if (x.type().is_tensor() && x.dtype() == dtype) return x;
  return build(x.graph(), Cast{narrowing}, {x}, {dtype});
}

Value bitcast(Value x, DType dtype) {
  if (x.type().is_tensor() && x.dtype() == dtype) return x;
  return build(x.graph(), Bitcast{}, {x}, {dtype});
}

Value quantize(Value x, Value zero_point, Value scale, DType dtype, bool saturate) {
  if (!scale) return build(x.graph(), Quantize{saturate}, {x, zero_point}, {dtype});
  return build(x.graph(), Quantize{saturate}, {x, zero_point, scale}, {dtype});
}

Value dequantize(Value q, Value zero_point, Value scale) {
  if (!scale) return build(q.graph(), Dequantize{}, {q, zero_point});
  return build(q.graph(), Dequantize{}, {q, zero_point, scale});
}

}  // namespace onnxc::inline ir
