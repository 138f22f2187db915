// Linear quantization: for a whole tensor, along an axis, or in blocks along an axis.
#include <fmt/core.h>

#include "ops/families/families.h"
#include "ops/formulas.h"
#include "ops/quantized.h"

namespace onnxc {
namespace {

constexpr TypeSet kQuantized("integers of up to 32 bits or floats of up to 8", kTinyFloats,
                             {"",
                              {DType::I2, DType::U2, DType::I4, DType::U4, DType::I8, DType::U8,
                               DType::I16, DType::U16, DType::I32}});
constexpr TypeSet kRealsOrI32("floats or i32", kAllFloats, {"", {DType::I32}});

// Repeats each element `block` times along the axis, and cuts the last block short.
Value spread_blocks(const Node& node, Value parameter, Value x, int axis, int64_t block) {
  node.expect_rank(parameter, x.rank());
  for (int i = 0; i < x.rank(); ++i) {
    const Dim wanted = i == axis ? ceil_divide(x.dim(i), block) : x.dim(i);
    node.require(equal(parameter.dim(i), wanted), Kind::ShapeMismatch,
                 "{} does not match {} in blocks of {} along axis {}", parameter, x, block, axis);
  }
  const Dim length = parameter.dim(axis) == 1 ? x.dim(axis) : block;
  Shape repeated = parameter.shape();
  repeated.insert(repeated.begin() + axis + 1, length);
  Shape joined = parameter.shape();
  joined[axis] = joined[axis] * length;
  const Value spread = reshape(broadcast_to(unsqueeze(parameter, {axis + 1}), repeated), joined);
  return slice(spread, axis, 0, x.dim(axis));
}

// A scale or a zero point, in a shape that broadcasts to that of `x`.
Value aligned(const Node& node, Value parameter, Value x) {
  if (parameter.rank() <= 1 && product(parameter.shape()) == 1) return reshape(parameter, {});
  const int64_t block = node.integer("block_size", 0);
  if (block < 0) Node::reject("block_size", "must not be negative");
  if (block == 0 && x.rank() == 0) return node.as_scalar(parameter);
  const int axis = x.rank() == 1 ? 0 : node.axis("axis", 1, x.rank());
  if (block > 0) return spread_blocks(node, parameter, x, axis, block);
  node.expect_rank(parameter, 1);
  return fit_to(node, along_axis(parameter, axis, x.rank()), x.shape());
}

Value to_f32(Value x) { return cast(x, DType::F32); }

Value dequantize(Node& node) {
  const Value x = node.input(0, kQuantized);
  const Value scale = node.input(1, kAllFloats);
  Value steps = to_f32(x);
  if (node.has_input(2)) steps = steps - aligned(node, to_f32(node.input_like(2, x)), x);
  const DType usual = kFloats.contains(scale.dtype()) ? scale.dtype() : DType::F32;
  return cast(steps * aligned(node, to_f32(scale), x), node.dtype("output_dtype", usual));
}

DType quantized_type(const Node& node) {
  const DType usual = node.has_input(2) ? node.operand(2).dtype() : DType::U8;
  const DType dtype = node.dtype("output_dtype", usual);
  if (node.has_input(2) && dtype != usual)
    Node::reject("output_dtype", fmt::format("must be the zero point's type, {}", name_of(usual)));
  if (kQuantized.contains(dtype) && dtype != DType::I32) return dtype;
  throw Error(Kind::TypeMismatch, fmt::format("cannot quantize to {}", name_of(dtype)));
}

Value quantize(Node& node) {
  const Value x = node.input(0, kRealsOrI32);
  const Value scale = node.input(1, kRealsOrI32);
  const DType dtype = quantized_type(node);
  DType precision = node.dtype("precision", scale.dtype());
  if (!kFloats.contains(precision)) precision = DType::F32;
  const auto rounded = [&](Value value) { return widen(cast(value, precision)); };

  Value steps = rounded(rounded(x) / aligned(node, rounded(scale), x));
  if (is_integer(dtype)) steps = unary(UnaryOp::Round, steps);
  if (node.has_input(2)) steps = steps + aligned(node, cast(node.input(2), steps.dtype()), x);
  if (is_integer(dtype)) return saturate_to(steps, dtype);
  return cast(steps, dtype, {.saturate = node.flag("saturate", true)});
}

constexpr Operator kOperators[] = {
    {"DequantizeLinear", 10, 2, 3, dequantize},
    {"QuantizeLinear", 10, 2, 3, quantize},
};

}  // namespace

std::span<const Operator> quantization_operators() { return kOperators; }

}  // namespace onnxc
