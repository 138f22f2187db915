#include "frontend/operators/shared/quantized.h"

#include <algorithm>

#include "frontend/operators/shared/formulas.h"

namespace onnxc::frontend {
namespace {

// A scale or a zero point, in a shape that broadcasts to that of the values.
Value aligned(const Node& node, Value parameter, const Quantized& x) {
  constexpr std::string_view kMessage = "the scale or zero point {} does not fit {}";
  if (x.axis == kWholeTensor || product(parameter.shape()) == 1) {
    node.require(equal(product(parameter.shape()), 1), Kind::ShapeMismatch, kMessage, parameter,
                 x.values);
    return reshape(parameter, {});
  }
  const int rank = x.values.rank();
  const Value given = parameter.rank() == 1 ? along_axis(parameter, x.axis, rank) : parameter;
  node.require(equal(given.rank(), rank), Kind::ShapeMismatch, kMessage, parameter, x.values);
  Shape shape(rank, 1);
  for (int axis = 0; axis < rank; ++axis) {
    // The axes before it are those of a batch, except the one that a product sums over.
    const bool varies = axis == x.axis || axis < std::min(x.axis, rank - 2);
    if (varies && given.dim(axis) != 1) shape[axis] = x.values.dim(axis);
    node.require(equal(given.dim(axis), shape[axis]) || equal(given.dim(axis), 1),
                 Kind::ShapeMismatch, kMessage, parameter, x.values);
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

Quantized left_matrix(Value a) { return {a, a.rank() < 2 ? kWholeTensor : a.rank() - 2}; }
Quantized right_matrix(Value b) { return {b, b.rank() < 2 ? kWholeTensor : b.rank() - 1}; }

Value zero_point_of(const Node& node, Value q, int index, DType wide) {
  if (!node.has_input(index)) return scalar(node.graph(), wide, 0);
  const Value zero_point = node.input(index);
  node.require(equal(zero_point.dtype() == q.dtype(), 1), Kind::TypeMismatch,
               "the zero point {} must have the element type of {}", zero_point, q);
  return cast(zero_point, wide);
}

Value zero_point_adjusted(const Node& node, const Quantized& x, int index, DType wide) {
  return dequantize(x.values, aligned(node, zero_point_of(node, x.values, index, wide), x));
}

Value scale_of(const Node& node, const Quantized& x, int index) {
  return aligned(node, cast(node.input(index, kFloats), DType::F32), x);
}

Value dequantized_by(const Node& node, Value q, int index) {
  const Value zero_point = aligned(node, zero_point_of(node, q, index + 1), {q});
  return dequantize(q, zero_point, scale_of(node, {q}, index));
}

Value quantized_by(const Node& node, Value y, int index, DType dtype) {
  const Value scale = scale_of(node, {y}, index);
  const Value zero_point =
      node.has_input(index + 1) ? node.input(index + 1) : scalar(node.graph(), dtype, 0);
  node.require(equal(zero_point.dtype() == dtype, 1), Kind::TypeMismatch,
               "the zero point {} of the result must be {}", zero_point, name_of(dtype));
  return quantize(y, cast(aligned(node, zero_point, {y}), DType::F32), scale, dtype);
}

Value to_channels_first(const Node& node, Value x) {
  node.expect_rank_at_least(x, 2);
  return node.flag("channels_last") ? move_axis(x, x.rank() - 1, 1) : x;
}

Value from_channels_first(const Node& node, Value y) {
  return node.flag("channels_last") ? move_axis(y, 1, y.rank() - 1) : y;
}

Values quantize_by_range(Value x) {
  const Axes all = axis_range(0, x.rank());
  const Value lowest = reduce_min(x, all);
  const Value highest = reduce_max(x, all);
  const Value least = minimum(lowest, 0);
  const Value most = maximum(highest, 0);
  const Value scale = select(is_equal(least, most), scalar_like(x, 1), (most - least) / 255);
  const Value zero_point = quantize(-least, scalar_like(x, 0), scale, DType::U8);
  return {quantize(x, cast(zero_point, DType::F32), scale, DType::U8), reshape(scale, {}),
          reshape(zero_point, {})};
}

Value dynamic_product(const Node& node, Value x, Value weights, Value scale) {
  const Values left = quantize_by_range(x);
  const Value sums = matmul(dequantize(left[0], cast(left[2], DType::I32)), weights);
  return cast(sums, DType::F32) * fit_to(node, scale * left[1], sums.shape());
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

// Whole blocks get an axis of their own. Parameters are then plain broadcasts, and a product with
// the result can keep constant values packed.
Value dequantize_blocks(const Node& node, Value q, Value zero_point, Value scale, Blocks blocks) {
  const int axis = blocks.axis;
  if (!divides(blocks.size, q.dim(axis)).proved()) {
    zero_point = spread_blocks(node, zero_point, q, blocks);
    return dequantize(q, zero_point, spread_blocks(node, scale, q, blocks));
  }
  Shape split = q.shape();
  split[axis] = split[axis] / blocks.size;
  split.insert(split.begin() + axis + 1, 1);
  for (Value* parameter : {&zero_point, &scale}) {
    if (parameter->rank() == 0) continue;
    check_blocks(node, *parameter, q, blocks);
    *parameter = reshape(*parameter, split);
  }
  split[axis + 1] = blocks.size;
  return reshape(dequantize(reshape(q, split), zero_point, scale), q.shape());
}

}  // namespace onnxc::frontend
