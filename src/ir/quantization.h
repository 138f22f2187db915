// The arithmetic of Quantize and Dequantize, as a series of other element-wise primitives. The
// evaluator computes them, and the quantisation pass puts them into the graph.
#pragma once

#include <cmath>
#include <span>

#include "ir/primitive.h"

namespace onnxc::inline ir {

// T is Tensor or Value. `apply(operation, operands, element type)` gives one step's result.
template <class T, class Apply>
T expand_quantization(const Primitive& primitive, std::span<const T> operands, const Apply& apply) {
  using enum BinaryOp;
  const DType dtype = primitive.type.dtype;
  const T& zero_point = operands[1];
  const DType wide = zero_point.dtype();
  const auto with = [&](BinaryOp op, const T& a, const T& b) {
    return apply(Binary{op}, {a, b}, wide);
  };
  const auto scaled = [&](BinaryOp op, const T& x) {
    return operands.size() > 2 ? with(op, x, operands[2]) : x;
  };
  const auto* quantize = std::get_if<Quantize>(&primitive.operation);
  if (quantize == nullptr)
    return scaled(Multiply, with(Subtract, apply(Cast{}, {operands[0]}, wide), zero_point));

  const T steps = scaled(Divide, operands[0]);
  if (is_float(dtype))
    return apply(Cast{{.saturate = quantize->saturate}}, {with(Add, steps, zero_point)}, dtype);
  const auto number = [&](double x) {
    return apply(Constant{Tensor::of_floats(wide, Extents(steps.rank(), 1), {x})}, {}, wide);
  };
  const double count = std::ldexp(1, bit_width(dtype));
  const double least = is_signed_integer(dtype) ? -count / 2 : 0;
  T whole = with(Add, apply(Unary{UnaryOp::Round}, {steps}, wide), zero_point);
  whole = with(Max, whole, number(least));
  return apply(Cast{}, {with(Min, whole, number(least + count - 1))}, dtype);
}

}  // namespace onnxc::inline ir
