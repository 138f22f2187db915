// Matrix products and convolutions of quantized tensors. Their sums are exact in i32.
#include "ops/families/families.h"
#include "ops/filters.h"
#include "ops/formulas.h"
#include "ops/quantized.h"

namespace onnxc {
namespace {

constexpr TypeSet kBytes("i8 or u8", {DType::I8, DType::U8});
constexpr TypeSet kBytesOrFloat8(
    "integers or floats of 8 bits", kBytes,
    {"", {DType::F8E4M3FN, DType::F8E4M3FNUZ, DType::F8E5M2, DType::F8E5M2FNUZ}});
constexpr int kWholeTensor = -1;

// A quantized operand, and the axis along which its scale and its zero point may vary.
struct Quantized {
  Value codes;
  int axis = kWholeTensor;
};

Quantized left_matrix(Value a) { return {a, a.rank() < 2 ? kWholeTensor : a.rank() - 2}; }
Quantized right_matrix(Value b) { return {b, b.rank() < 2 ? kWholeTensor : b.rank() - 1}; }

// A scale or a zero point, in a shape that broadcasts to that of the codes.
Value aligned(const Node& node, Value parameter, const Quantized& x) {
  constexpr std::string_view kMessage = "the scale or zero point {} does not fit {}";
  if (x.axis == kWholeTensor || product(parameter.shape()) == 1) {
    node.require(equal(product(parameter.shape()), 1), Kind::ShapeMismatch, kMessage, parameter,
                 x.codes);
    return reshape(parameter, {});
  }
  const int rank = x.codes.rank();
  const Value given = parameter.rank() == 1 ? along_axis(parameter, x.axis, rank) : parameter;
  node.require(equal(given.rank(), rank), Kind::ShapeMismatch, kMessage, parameter, x.codes);
  Shape shape(rank, 1);
  for (int axis = 0; axis < rank; ++axis) {
    // The axes before it are those of a batch, except the one that a product sums over.
    const bool varies = axis == x.axis || axis < std::min(x.axis, rank - 2);
    if (varies && given.dim(axis) != 1) shape[axis] = x.codes.dim(axis);
    node.require(equal(given.dim(axis), shape[axis]) || equal(given.dim(axis), 1),
                 Kind::ShapeMismatch, kMessage, parameter, x.codes);
  }
  return broadcast_to(given, shape);
}

// The codes less the zero point in input `index`.
Value centred(const Node& node, const Quantized& x, int index, DType wide = DType::I32) {
  const Value codes = cast(x.codes, wide);
  if (!node.has_input(index)) return codes;
  const Value zero_point = node.input(index);
  node.require(equal(zero_point.dtype() == x.codes.dtype(), 1), Kind::TypeMismatch,
               "the zero point {} must have the element type of {}", zero_point, x.codes);
  return codes - aligned(node, cast(zero_point, wide), x);
}

Value scale_of(const Node& node, const Quantized& x, int index) {
  return aligned(node, cast(node.input(index, kFloats), DType::F32), x);
}

// Halves round to even, before the zero point is added.
Value quantized(Value steps, Value zero_point) {
  const Value offset = cast(zero_point, DType::F32);
  if (is_float(zero_point.dtype())) return cast(steps + offset, zero_point.dtype());
  return saturate_to(unary(UnaryOp::Round, steps) + offset, zero_point.dtype());
}

// Sums, each step of which is worth `scale`, in the scale and the zero point of inputs 6 and 7.
Value requantized(const Node& node, Value sums, Value scale, TypeSet types) {
  const Value factor = scale / cast(node.scalar_input(6, kFloats), DType::F32);
  return quantized(cast(sums, DType::F32) * factor, node.scalar_input(7, types));
}

Value matmul_integer(Node& node) {
  return matmul(centred(node, left_matrix(node.input(0, kBytes)), 2),
                centred(node, right_matrix(node.input(1, kBytes)), 3));
}

Value qlinear_matmul(Node& node) {
  const Quantized a = left_matrix(node.input(0, kBytesOrFloat8));
  const Quantized b = right_matrix(node.input(3, kBytesOrFloat8));
  const DType wide =
      is_float(a.codes.dtype()) || is_float(b.codes.dtype()) ? DType::F32 : DType::I32;
  const Value sums = matmul(centred(node, a, 2, wide), centred(node, b, 5, wide));
  Value scale = scale_of(node, a, 1) * scale_of(node, b, 4);
  // The product with a vector has no axis for the vector.
  if (scale.rank() > sums.rank()) scale = squeeze(scale, {a.codes.rank() == 1 ? -2 : -1});
  return requantized(node, sums, scale, kBytesOrFloat8);
}

// Since the zero point is gone before the convolution, padding stands for a real zero.
Value conv_integer(Node& node) {
  const auto [x, weights] = image_and_filters(node, 1, kBytes);
  return apply_filters(node, centred(node, {x}, 2), centred(node, {weights, 0}, 3));
}

Value qlinear_conv(Node& node) {
  const auto [x, weights] = image_and_filters(node, 3, kBytes);
  Value sums = apply_filters(node, centred(node, {x}, 2), centred(node, {weights, 0}, 5));
  if (node.has_input(8))
    sums = sums + along_axis(bias_input(node, 8, sums, sums.dim(1)), 1, sums.rank());
  Value scale = scale_of(node, {x}, 1) * scale_of(node, {weights, 0}, 4);
  if (scale.rank() > 0) scale = along_axis(scale, 1, sums.rank());
  return requantized(node, sums, scale, kBytes);
}

Values dynamic_quantize(Node& node) {
  const Value x = node.input(0, {"f32", {DType::F32}});
  const Axes all = axis_range(0, x.rank());
  const Value least = minimum(reshape(reduce_min(x, all), {}), 0);
  const Value most = maximum(reshape(reduce_max(x, all), {}), 0);
  const Value scale = select(is_equal(least, most), scalar_like(x, 1), (most - least) / 255);
  const Value zero_point = saturate_to(unary(UnaryOp::Round, -least / scale), DType::U8);
  return {quantized(x / scale, zero_point), scale, zero_point};
}

constexpr Operator kOperators[] = {
    {"ConvInteger", 10, 2, 4, conv_integer},
    {"DynamicQuantizeLinear", 11, 1, 1, dynamic_quantize},
    {"MatMulInteger", 10, 2, 4, matmul_integer},
    {"QLinearConv", 10, 8, 9, qlinear_conv},
    {"QLinearMatMul", 10, 8, 8, qlinear_matmul},
};

}  // namespace

std::span<const Operator> integer_operators() { return kOperators; }

}  // namespace onnxc
