#include <fmt/core.h>

#include "ir/builder/emit.h"

namespace onnxc::inline ir {

using namespace builder;

namespace {

bool is_real(DType dtype) { return is_number(dtype) || dtype == DType::Bool; }

void check_bits(Value x) {
  check_dtype(is_integer(x.dtype()) || x.dtype() == DType::Bool, x, "integers or bools");
}

void check_operand(BinaryOp op, Value x) {
  switch (op) {
    case BinaryOp::Add:
    case BinaryOp::Subtract:
    case BinaryOp::Multiply:
    case BinaryOp::Divide:
    case BinaryOp::Remainder:
    case BinaryOp::Power:
      return check_dtype(is_number(x.dtype()), x, "numbers");
    case BinaryOp::Min:
    case BinaryOp::Max:
      return check_dtype(is_real(x.dtype()), x, "numbers or bools");
    case BinaryOp::And:
    case BinaryOp::Or:
    case BinaryOp::Xor:
      return check_bits(x);
    case BinaryOp::ShiftLeft:
    case BinaryOp::ShiftRight:
      return check_dtype(is_integer(x.dtype()), x, "integers");
  }
}

Value elementwise(Operation operation, std::vector<Value> operands, DType dtype) {
  Graph& graph = operands[0].graph();
  std::vector<Shape> shapes;
  shapes.reserve(operands.size());
  for (const Value operand : operands) shapes.push_back(shape_of(operand));
  const Shape shape = broadcast_shapes(graph, shapes);
  for (Value& operand : operands) operand = stretched(operand, shape);
  return emit(graph, std::move(operation), operands, dtype, shape);
}

}  // namespace

Shape broadcast_shapes(Graph& graph, std::span<const Shape> shapes) {
  if (shapes.empty()) return {};
  Shape result = graph.resolve(shapes[0]);
  for (const Shape& shape : shapes.subspan(1)) {
    if (shape == result) continue;
    result = broadcast_pair(graph, result, shape, "cannot broadcast {} with {}", {result, shape});
  }
  return result;
}

Value unary(UnaryOp op, Value x) {
  if (op == UnaryOp::Not) {
    check_bits(x);
  } else if (op > UnaryOp::Round) {
    check_dtype(is_float(x.dtype()), x, "floats");
  } else {
    check_dtype(is_number(x.dtype()), x, "numbers");
  }
  if (op >= UnaryOp::Floor && is_integer(x.dtype())) return retyped(x, shape_of(x));
  return elementwise(Unary{op}, {x}, x.dtype());
}

Value binary(BinaryOp op, Value a, Value b) {
  check_same_dtype(a, b);
  check_operand(op, a);
  return elementwise(Binary{op}, {a, b}, a.dtype());
}

Value compare(CompareOp op, Value a, Value b) {
  check_same_dtype(a, b);
  const bool orders = op == CompareOp::Less || op == CompareOp::LessOrEqual;
  check_dtype(is_real(a.dtype()) || (!orders && a.dtype() == DType::String), a, "numbers or bools");
  return elementwise(Compare{op}, {a, b}, DType::Bool);
}

Value select(Value condition, Value if_true, Value if_false) {
  check_dtype(condition.dtype() == DType::Bool, condition, "bools");
  check_same_dtype(if_true, if_false);
  return elementwise(Select{}, {condition, if_true, if_false}, if_true.dtype());
}

Value cast(Value x, DType dtype, Narrowing narrowing) {
  if (x.type().is_tensor() && x.dtype() == dtype) return x;
  for (const DType end : {x.dtype(), dtype}) {
    if (!is_real(end) && end != DType::String)
      throw Error(Kind::TypeMismatch,
                  fmt::format("cannot cast {} to {}", to_string(x.type()), name_of(dtype)));
  }
  return elementwise(Cast{narrowing}, {x}, dtype);
}

Value bitcast(Value x, DType dtype) {
  if (x.type().is_tensor() && x.dtype() == dtype) return x;
  if (bit_width(x.dtype()) != bit_width(dtype) || x.dtype() == DType::String)
    throw Error(Kind::TypeMismatch, fmt::format("cannot take the bits of {} as {}",
                                                to_string(x.type()), name_of(dtype)));
  return elementwise(Bitcast{}, {x}, dtype);
}

}  // namespace onnxc::inline ir
