// Matrix products and convolutions of quantized tensors. Their sums are exact in i32.
#include "frontend/operators/families.h"
#include "frontend/operators/shared/formulas.h"
#include "frontend/operators/shared/quantized.h"
#include "frontend/operators/shared/window.h"

namespace onnxc::frontend {
namespace {

constexpr TypeSet kF32("f32", {DType::F32});
constexpr TypeSet kBytesOrFloat8(
    "integers or floats of 8 bits", kBytes,
    {"", {DType::F8E4M3FN, DType::F8E4M3FNUZ, DType::F8E5M2, DType::F8E5M2FNUZ}});

// Sums, each step of which is worth `scale`, in the scale of input `index` and the zero point of
// the next.
Value requantized(const Node& node, Value sums, Value scale, int index, TypeSet types) {
  const Value factor = scale / cast(node.scalar_input(index, kFloats), DType::F32);
  const Value steps = cast(sums, DType::F32) * factor;
  const Value zero_point = node.scalar_input(index + 1, types);
  return quantize(steps, cast(zero_point, DType::F32), {}, zero_point.dtype());
}

Value matmul_integer(Node& node) {
  return matmul(zero_point_adjusted(node, left_matrix(node.input(0, kBytes)), 2),
                zero_point_adjusted(node, right_matrix(node.input(1, kBytes)), 3));
}

Value qlinear_matmul(Node& node) {
  const Quantized a = left_matrix(node.input(0, kBytesOrFloat8));
  const Quantized b = right_matrix(node.input(3, kBytesOrFloat8));
  const DType wide =
      is_float(a.values.dtype()) || is_float(b.values.dtype()) ? DType::F32 : DType::I32;
  const Value sums =
      matmul(zero_point_adjusted(node, a, 2, wide), zero_point_adjusted(node, b, 5, wide));
  Value scale = scale_of(node, a, 1) * scale_of(node, b, 4);
  // The product with a vector has no axis for the vector.
  if (scale.rank() > sums.rank()) scale = squeeze(scale, {a.values.rank() == 1 ? -2 : -1});
  return requantized(node, sums, scale, 6, kBytesOrFloat8);
}

// Since the zero point is gone before the convolution, padding stands for a real zero.
Value conv_integer(Node& node) {
  const auto [x, weights] = image_and_filters(node, 1, kBytes);
  return apply_filters(node, zero_point_adjusted(node, {x}, 2),
                       zero_point_adjusted(node, {weights, 0}, 3));
}

Value qlinear_conv(Node& node) {
  const auto [image, weights] = image_and_filters(node, 3, kBytes);
  const Value x = to_channels_first(node, image);
  Value sums = apply_filters(node, zero_point_adjusted(node, {x}, 2),
                             zero_point_adjusted(node, {weights, 0}, 5));
  if (node.has_input(8))
    sums = sums + along_axis(bias_input(node, 8, sums, sums.dim(1)), 1, sums.rank());
  Value scale = scale_of(node, {x}, 1) * scale_of(node, {weights, 0}, 4);
  if (scale.rank() > 0) scale = along_axis(scale, 1, sums.rank());
  return from_channels_first(node, requantized(node, sums, scale, 6, kBytes));
}

Values dynamic_quantize(Node& node) { return quantize_by_range(node.input(0, kF32)); }

Value quantized_gemm(Node& node) {
  const Quantized a = {node.input_of_rank(0, 2, kBytes)};
  const Quantized b = {node.input_of_rank(3, 2, kBytes), node.flag("transB") ? 0 : 1};
  const auto turned = [&](std::string_view flag, Value x) {
    return node.flag(flag) ? transpose(x, {1, 0}) : x;
  };
  const Value left = turned("transA", zero_point_adjusted(node, a, 2));
  Value sums = matmul(left, turned("transB", zero_point_adjusted(node, b, 5)));
  if (node.has_input(6)) sums = sums + fit_to(node, node.input_like(6, sums), sums.shape());
  const Value left_scale = scale_of(node, a, 1) * node.number("alpha", 1);
  const Value scale = left_scale * flatten_all(scale_of(node, b, 4));
  if (node.has_input(7) || node.has_input(8)) return requantized(node, sums, scale, 7, kBytes);
  return cast(sums, DType::F32) * scale;
}

Value float_input(const Node& node, int index) {
  return cast(node.input(index, kFloats), DType::F32);
}

Value with_bias(const Node& node, Value y, int index) {
  return node.has_input(index) ? y + fit_to(node, float_input(node, index), y.shape()) : y;
}

// Its scales come from a Mul after a MatMulInteger, and so broadcast against the result.
Value matmul_integer_to_float(Node& node) {
  const Value left = zero_point_adjusted(node, left_matrix(node.input(0, kBytes)), 4);
  const Value sums =
      matmul(left, zero_point_adjusted(node, right_matrix(node.input(1, kBytes)), 5));
  const Value left_scale = float_input(node, 2);
  const Value scale = fit_to(node, left_scale * float_input(node, 3), sums.shape());
  return cast(with_bias(node, cast(sums, DType::F32) * scale, 6), node.operand(2).dtype());
}

Value dynamic_quantize_matmul(Node& node) {
  const Value x = node.input(0, kF32);
  const Value weights = zero_point_adjusted(node, right_matrix(node.input(1, kBytes)), 3);
  return with_bias(node, dynamic_product(node, x, weights, float_input(node, 2)), 4);
}

}  // namespace

constexpr Family kIntegerOperators = {
    {"ConvInteger", 10, 2, 4, conv_integer},
    {"DynamicQuantizeLinear", 11, 1, 1, dynamic_quantize},
    {"DynamicQuantizeMatMul", 1, 3, 5, dynamic_quantize_matmul, kContribDomain},
    {"MatMulInteger", 10, 2, 4, matmul_integer},
    {"MatMulIntegerToFloat", 1, 4, 7, matmul_integer_to_float, kContribDomain},
    {"QGemm", 1, 6, 9, quantized_gemm, kContribDomain},
    {"QLinearConv", 1, 8, 9, qlinear_conv, kContribDomain},
    {"QLinearConv", 10, 8, 9, qlinear_conv},
    {"QLinearMatMul", 10, 8, 8, qlinear_matmul},
};

}  // namespace onnxc::frontend
