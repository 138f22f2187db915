// QuantizeLinear and DequantizeLinear: for a whole tensor, along an axis, or in blocks along an
// axis. And ONNX Runtime's QLinear operators that dequantize, compute in f32, and quantize again.
#include <fmt/core.h>

#include "frontend/operators/families.h"
#include "frontend/operators/shared/activations.h"
#include "frontend/operators/shared/formulas.h"
#include "frontend/operators/shared/normalization.h"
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

Value dequantize_linear(Node& node) {
  const Value x = node.input(0, kQuantized);
  const DType given = node.input(1, kAllFloats).dtype();
  const DType dtype = node.dtype("output_dtype", kFloats.contains(given) ? given : DType::F32);
  check_zero_point_length(node);
  const Value scale = cast(node.input(1), DType::F32);
  const Value zero_point = zero_point_of(node, x, 2);
  if (const auto blocks = blocks_of(node, x))
    return cast(dequantize_blocks(node, x, zero_point, scale, *blocks), dtype);
  const Value aligned_scale = aligned(node, scale, x);
  return cast(dequantize(x, aligned(node, zero_point, x), aligned_scale), dtype);
}

DType quantized_type(const Node& node) {
  const DType implied = node.has_input(2) ? node.operand(2).dtype() : DType::U8;
  const DType dtype = node.dtype("output_dtype", implied);
  if (node.has_input(2) && dtype != implied)
    Node::reject("output_dtype",
                 fmt::format("must be the zero point's type, {}", name_of(implied)));
  if (kQuantized.contains(dtype) && dtype != DType::I32) return dtype;
  throw Error(Kind::TypeMismatch, fmt::format("cannot quantize to {}", name_of(dtype)));
}

Value quantize_linear(Node& node) {
  const Value x = node.input(0, kRealsOrI32);
  const Value scale = node.input(1, kRealsOrI32);
  const DType dtype = quantized_type(node);
  check_zero_point_length(node);
  DType precision = node.dtype("precision", scale.dtype());
  if (!kFloats.contains(precision)) precision = DType::F32;
  const auto rounded = [&](Value value) { return widen(cast(value, precision)); };

  const Value real = rounded(x);
  const Value divisor = aligned(node, rounded(scale), x);
  // Adding -0 changes nothing, not even the sign of a zero.
  const Value zero_point = node.has_input(2) ? aligned(node, cast(node.input(2), real.dtype()), x)
                                             : scalar_like(real, -0.0);
  const bool saturate = is_integer(dtype) || node.flag("saturate", true);
  if (real.dtype() == precision) return quantize(real, zero_point, divisor, dtype, saturate);
  return quantize(rounded(real / divisor), zero_point, {}, dtype, saturate);
}

// ---- QLinear operators. Each quantized operand is followed by its scale and its zero point.

Value real_input(const Node& node, int index) {
  return dequantized_by(node, node.input(index, kBytes), index + 1);
}

// For the operators with one operand.
Value like_operand(const Node& node, Value y) {
  return quantized_by(node, y, 3, node.operand(0).dtype());
}

template <BinaryOp kOp>
Value qlinear_binary(Node& node) {
  const Value a = real_input(node, 0);
  const Value b = real_input(node, 3);
  node.expect_same_dtype(node.operand(0), node.operand(3));
  return quantized_by(node, binary(kOp, a, b), 6, node.operand(0).dtype());
}

Value qlinear_sigmoid(Node& node) { return like_operand(node, sigmoid(real_input(node, 0))); }

Value qlinear_leaky_relu(Node& node) {
  return like_operand(node, leaky_relu(real_input(node, 0), node.number("alpha", 0.01F)));
}

// Attribute "opset" says which Softmax it stands for.
Value qlinear_softmax(Node& node) {
  const Value x = real_input(node, 0);
  const int axis = node.axis("axis", -1, x.rank());
  const Axes axes = node.integer("opset") < 13 ? axis_range(axis, x.rank()) : Axes{axis};
  return like_operand(node, softmax_over(x, axes));
}

Value qlinear_reduce_mean(Node& node) {
  const Value x = real_input(node, 0);
  const Axes axes = listed_axes(node, x.rank());
  const Value y = like_operand(node, mean_over(x, axes));
  return node.flag("keepdims", true) ? y : squeeze(y, axes);
}

Value qlinear_where(Node& node) {
  const Value condition = node.input(0, kBools);
  const Value if_true = real_input(node, 1);
  const Value if_false = real_input(node, 4);
  node.expect_same_dtype(node.operand(1), node.operand(4));
  return quantized_by(node, select(condition, if_true, if_false), 7, node.operand(1).dtype());
}

Value qlinear_concat(Node& node) {
  if (node.input_count() % 3 != 2)
    throw Error(Kind::InvalidGraph, "each part must come with a scale and a zero point");
  Values parts;
  for (int index = 2; index < node.input_count(); index += 3) {
    const Value part = real_input(node, index);
    parts.push_back(quantized_by(node, part, 0, node.operand(index).dtype()));
  }
  return concat(parts, node.axis("axis", {}, parts.front().rank()));
}

}  // namespace

constexpr Family kQuantizationOperators = {
    {"DequantizeLinear", 1, 2, 3, dequantize_linear, kContribDomain},
    {"DequantizeLinear", 10, 2, 3, dequantize_linear},
    {"QLinearAdd", 1, 7, 8, qlinear_binary<BinaryOp::Add>, kContribDomain},
    {"QLinearConcat", 1, 5, kVariadic, qlinear_concat, kContribDomain},
    {"QLinearLeakyRelu", 1, 4, 5, qlinear_leaky_relu, kContribDomain},
    {"QLinearMul", 1, 7, 8, qlinear_binary<BinaryOp::Multiply>, kContribDomain},
    {"QLinearReduceMean", 1, 4, 5, qlinear_reduce_mean, kContribDomain},
    {"QLinearSigmoid", 1, 4, 5, qlinear_sigmoid, kContribDomain},
    {"QLinearSoftmax", 1, 5, 5, qlinear_softmax, kContribDomain},
    {"QLinearWhere", 1, 9, 9, qlinear_where, kContribDomain},
    {"QuantizeLinear", 1, 2, 3, quantize_linear, kContribDomain},
    {"QuantizeLinear", 10, 2, 3, quantize_linear},
};

}  // namespace onnxc::frontend
