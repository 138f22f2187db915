// Linear quantization: for a whole tensor, along an axis, or in blocks along an axis.
#include <fmt/core.h>

#include "frontend/operators/families.h"
#include "frontend/operators/shared/formulas.h"
#include "frontend/operators/shared/quantized.h"

namespace onnxc::frontend {
namespace {

constexpr TypeSet kQuantized("integers of up to 32 bits or floats of up to 8", kTinyFloats,
                             {"",
                              {DType::I2, DType::U2, DType::I4, DType::U4, DType::I8, DType::U8,
                               DType::I16, DType::U16, DType::I32}});
constexpr TypeSet kRealsOrI32("floats or i32", kAllFloats, {"", {DType::I32}});

bool is_single(Value parameter) { return parameter.rank() <= 1 && product(parameter.shape()) == 1; }

// None unless the scale varies, and does so block by block.
std::optional<Blocks> blocks_of(const Node& node, Value x) {
  const int64_t size = node.integer("block_size", 0);
  if (size < 0) Node::reject("block_size", "must not be negative");
  if (size == 0 || is_single(node.input(1))) return std::nullopt;
  return Blocks{x.rank() == 1 ? 0 : node.axis("axis", 1, x.rank()), size};
}

// A scale or a zero point, in a shape that broadcasts to that of `x`.
Value aligned(const Node& node, Value parameter, Value x) {
  if (is_single(parameter) || x.rank() == 0) return node.as_scalar(parameter);
  if (const auto blocks = blocks_of(node, x)) return spread_blocks(node, parameter, x, *blocks);
  const int axis = x.rank() == 1 ? 0 : node.axis("axis", 1, x.rank());
  node.expect_rank(parameter, 1);
  return fit_to(node, along_axis(parameter, axis, x.rank()), x.shape());
}

void check_zero_point_length(const Node& node) {
  if (!node.has_input(2)) return;
  const Value scale = node.input(1);
  const Value zero_point = node.input(2);
  node.require(equal(product(zero_point.shape()), product(scale.shape())), Kind::ShapeMismatch,
               "the zero point {} must have the shape of the scale {}", zero_point, scale);
}

Value dequantize(Node& node) {
  const Value x = node.input(0, kQuantized);
  const DType given = node.input(1, kAllFloats).dtype();
  const DType dtype = node.dtype("output_dtype", kFloats.contains(given) ? given : DType::F32);
  check_zero_point_length(node);
  const Value scale = cast(node.input(1), DType::F32);
  Value zero = node.has_input(2) ? cast(zero_point_of(node, x, 2), DType::F32) : Value();
  if (const auto blocks = blocks_of(node, x))
    return cast(dequantized_blocks(node, x, zero, scale, *blocks), dtype);
  if (zero) zero = aligned(node, zero, x);
  return cast(dequantized(x, zero, aligned(node, scale, x)), dtype);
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
  check_zero_point_length(node);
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
    {"DequantizeLinear", 1, 2, 3, dequantize, kContribDomain},
    {"QuantizeLinear", 1, 2, 3, quantize, kContribDomain},
};

}  // namespace

std::span<const Operator> quantization_operators() { return kOperators; }

}  // namespace onnxc::frontend
