#include "opt/precision/rounded_inputs.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <vector>

#include "opt/passes/rules.h"

namespace onnxc::opt {
namespace {

using enum BinaryOp;

Value with_number(BinaryOp op, Value x, double number) {
  return make_binary(op, x, make_number(x, number));
}

Value byte_like(Value x, int number) {
  return constant(x.graph(), Tensor::of_integers(DType::U8, Extents(x.rank(), 1), {number}));
}

Value to_bytes(Value steps, int zero_point) {
  return add_inferred(Quantize{}, {steps, make_number(steps, zero_point)}, {DType::U8});
}

Value scale_for(Value span, double steps) {
  return with_number(Max, with_number(Multiply, span, 1 / steps), kLeastInputScale);
}

Value reciprocal(Value x) { return make_binary(Divide, make_number(x, 1), x); }

bool is_non_negative_number(Value value) { return uniform_number(value).value_or(-1) >= 0; }

// The operands that decide whether it may be negative. None if it may be in any case.
std::optional<std::vector<Value>> signs_behind(Value value) {
  using Values = std::vector<Value>;
  if (is_non_negative_number(value)) return Values();
  if (is_binary(value, Max) && std::ranges::any_of(value.operands(), is_non_negative_number))
    return Values();
  if (is_binary(value, Add) || is_binary(value, Multiply) || is_binary(value, Min) ||
      is_binary(value, Max) || is_binary(value, Divide) || value.op() == Op::Concat ||
      value.op() == Op::Pad)
    return value.operands();
  if (is_view(value.op()) || value.op() == Op::Gather || value.op() == Op::WindowReduce ||
      value.op() == Op::Reduce)
    return Values{value.operand(0)};
  return std::nullopt;
}

}  // namespace

Grid grid_for(Interval range) {
  const double least = std::min(range.least, 0.0F);
  const double span = std::max(range.most, 0.0F) - least;
  const float scale = std::max(static_cast<float>(span / 255), kLeastInputScale);
  return {scale, static_cast<uint8_t>(std::nearbyint(-least / scale))};
}

std::vector<float> channel_scales(const Calibration& calibration) {
  const float scale = grid_for(calibration.range.value()).scale;
  if (calibration.factors.empty()) return {scale};
  std::vector<float> scales = calibration.factors;
  for (float& each : scales) each = scale / each;
  return scales;
}

RoundedInput round_statically(Value x, int channel_axis, const Calibration& calibration) {
  const Grid grid = grid_for(calibration.range.value());
  const Value scales = along_axis(channel_scales(calibration), x, channel_axis);
  return {add_inferred(Quantize{}, {x, make_number(x, grid.zero_point), scales}, {DType::U8}),
          byte_like(x, grid.zero_point), make_number(x, grid.scale)};
}

Value restore(const RoundedInput& rounded, int channel_axis, const Calibration& calibration) {
  const Value zero_point =
      make_number(rounded.scale, grid_for(calibration.range.value()).zero_point);
  const Value scales = along_axis(channel_scales(calibration), rounded.bytes, channel_axis);
  return add_inferred(Dequantize{}, {rounded.bytes, zero_point, scales});
}

RoundedInput round_rows(Value x) {
  const Axes row = {x.rank() - 1};
  const Value least = with_number(Min, add_inferred(Reduce{Combiner::Min, row}, {x}), 0);
  const Value most = with_number(Max, add_inferred(Reduce{Combiner::Max, row}, {x}), 0);
  const Value scale = scale_for(make_binary(Subtract, most, least), 255);
  const Value factor = reciprocal(scale);
  const Value zero_point =
      make_unary(UnaryOp::Round, make_binary(Multiply, make_unary(UnaryOp::Negate, least), factor));
  return {add_inferred(Quantize{}, {make_binary(Multiply, x, factor), zero_point}, {DType::U8}),
          make_cast(zero_point, DType::U8), scale};
}

RoundedInput round_images(Value x, bool may_be_negative) {
  const Value magnitudes = may_be_negative ? make_unary(UnaryOp::Abs, x) : x;
  const Value largest = add_inferred(Reduce{Combiner::Max, axes_from(1, x)}, {magnitudes});
  const Value scale = scale_for(largest, may_be_negative ? 127 : 255);
  const int zero_point = may_be_negative ? 128 : 0;
  return {to_bytes(make_binary(Multiply, x, reciprocal(scale)), zero_point),
          byte_like(x, zero_point), scale};
}

bool may_be_negative(Value x) {
  constexpr size_t kMaxValues = 256;
  std::vector<Value> work = {x};
  std::set<ValueId> seen = {x.id()};
  while (!work.empty()) {
    const std::optional<std::vector<Value>> sources = signs_behind(work.back());
    work.pop_back();
    if (!sources || seen.size() > kMaxValues) return true;
    for (const Value source : *sources)
      if (seen.insert(source.id()).second) work.push_back(source);
  }
  return false;
}

Value along_axis(std::span<const float> numbers, Value like, int axis) {
  Extents extents(like.rank(), 1);
  extents[axis] = std::ssize(numbers);
  return constant(like.graph(),
                  Tensor::of_floats(DType::F32, extents, {numbers.begin(), numbers.end()}));
}

}  // namespace onnxc::opt
