#include "frontend/operators/shared/quantized.h"

#include <algorithm>
#include <cmath>

#include "frontend/operators/shared/formulas.h"

namespace onnxc::frontend {
namespace {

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

void check_blocks(const Node& node, Value parameter, Value x, Blocks blocks) {
  node.expect_rank(parameter, x.rank());
  for (int i = 0; i < x.rank(); ++i) {
    const Dim wanted = i == blocks.axis ? ceil_divide(x.dim(i), blocks.size) : x.dim(i);
    node.require(equal(parameter.dim(i), wanted), Kind::ShapeMismatch,
                 "{} does not match {} in blocks of {} along axis {}", parameter, x, blocks.size,
                 blocks.axis);
  }
}

}  // namespace

Value saturate_to(Value x, DType integer) {
  const double count = std::ldexp(1, bit_width(integer));
  const double least = is_signed_integer(integer) ? -count / 2 : 0;
  return cast(minimum(maximum(x, least), least + count - 1), integer);
}

Value quantized(Value steps, Value zero_point) {
  const Value offset = cast(zero_point, DType::F32);
  if (is_float(zero_point.dtype())) return cast(steps + offset, zero_point.dtype());
  return saturate_to(unary(UnaryOp::Round, steps) + offset, zero_point.dtype());
}

Quantized left_matrix(Value a) { return {a, a.rank() < 2 ? kWholeTensor : a.rank() - 2}; }
Quantized right_matrix(Value b) { return {b, b.rank() < 2 ? kWholeTensor : b.rank() - 1}; }

Value zero_point_of(const Node& node, Value codes, int index) {
  const Value zero_point = node.input(index);
  node.require(equal(zero_point.dtype() == codes.dtype(), 1), Kind::TypeMismatch,
               "the zero point {} must have the element type of {}", zero_point, codes);
  return zero_point;
}

Value centred(const Node& node, const Quantized& x, int index, DType wide) {
  const Value codes = cast(x.codes, wide);
  if (!node.has_input(index)) return codes;
  return codes - aligned(node, cast(zero_point_of(node, x.codes, index), wide), x);
}

Value scale_of(const Node& node, const Quantized& x, int index) {
  return aligned(node, cast(node.input(index, kFloats), DType::F32), x);
}

Value real_input(const Node& node, int index) {
  const Quantized x = {node.input(index, kBytes)};
  const Value steps = centred(node, x, index + 2, DType::F32);
  return steps * scale_of(node, x, index + 1);
}

Value quantized_result(const Node& node, Value y, int index, DType dtype) {
  const Value steps = y / scale_of(node, {y}, index);
  if (!node.has_input(index + 1)) return quantized(steps, scalar(node.graph(), dtype, 0));
  const Value zero_point = node.input(index + 1);
  node.require(equal(zero_point.dtype() == dtype, 1), Kind::TypeMismatch,
               "the zero point {} of the result must be {}", zero_point, name_of(dtype));
  return quantized(steps, aligned(node, zero_point, {y}));
}

Value to_channels_first(const Node& node, Value x) {
  node.expect_rank_at_least(x, 2);
  return node.flag("channels_last") ? move_axis(x, x.rank() - 1, 1) : x;
}

Value from_channels_first(const Node& node, Value y) {
  return node.flag("channels_last") ? move_axis(y, 1, y.rank() - 1) : y;
}

DynamicallyQuantized quantize_by_range(Value x) {
  const Axes all = axis_range(0, x.rank());
  const Value least = minimum(reshape(reduce_min(x, all), {}), 0);
  const Value most = maximum(reshape(reduce_max(x, all), {}), 0);
  const Value scale = select(is_equal(least, most), scalar_like(x, 1), (most - least) / 255);
  const Value zero_point = saturate_to(unary(UnaryOp::Round, -least / scale), DType::U8);
  return {quantized(x / scale, zero_point), scale, zero_point};
}

Value dynamic_product(const Node& node, Value x, Value weights, Value scale) {
  const DynamicallyQuantized left = quantize_by_range(x);
  const Value sums =
      matmul(cast(left.codes, DType::I32) - cast(left.zero_point, DType::I32), weights);
  return cast(sums, DType::F32) * fit_to(node, scale * left.scale, sums.shape());
}

Value spread_blocks(const Node& node, Value parameter, Value x, Blocks blocks) {
  if (parameter.rank() == 0) return parameter;
  check_blocks(node, parameter, x, blocks);
  const int axis = blocks.axis;
  const Dim length = parameter.dim(axis) == 1 ? x.dim(axis) : blocks.size;
  Shape repeated = parameter.shape();
  repeated.insert(repeated.begin() + axis + 1, length);
  Shape joined = parameter.shape();
  joined[axis] = joined[axis] * length;
  const Value spread = reshape(broadcast_to(unsqueeze(parameter, {axis + 1}), repeated), joined);
  return slice(spread, axis, 0, x.dim(axis));
}

Value dequantized(Value codes, Value zero, Value scale) {
  const Value steps = cast(codes, DType::F32);
  return (zero ? steps - zero : steps) * scale;
}

// Whole blocks get an axis of their own. Parameters are then plain broadcasts, and a product with
// the result can keep constant codes packed.
Value dequantized_blocks(const Node& node, Value codes, Value zero, Value scale, Blocks blocks) {
  const int axis = blocks.axis;
  if (!divides(blocks.size, codes.dim(axis)).proved()) {
    if (zero) zero = spread_blocks(node, zero, codes, blocks);
    return dequantized(codes, zero, spread_blocks(node, scale, codes, blocks));
  }
  Shape split = codes.shape();
  split[axis] = split[axis] / blocks.size;
  split.insert(split.begin() + axis + 1, 1);
  for (Value* parameter : {&zero, &scale}) {
    if (!*parameter || parameter->rank() == 0) continue;
    check_blocks(node, *parameter, codes, blocks);
    *parameter = reshape(*parameter, split);
  }
  split[axis + 1] = blocks.size;
  return reshape(dequantized(reshape(codes, split), zero, scale), codes.shape());
}

}  // namespace onnxc::frontend
