// All the constants that scale and shift an integer contraction's sums become one multiply-add.
#include <algorithm>
#include <set>
#include <vector>

#include "opt/passes/quantise_rules.h"

namespace onnxc::opt {
namespace {

using enum BinaryOp;

// Room for a residual connection and a clip.
constexpr int kDeepestFold = 6;
// And for a norm.
constexpr size_t kMaxValuesBackToSums = 64;

Value unstretched(Value value) {
  return stretches_only_plain_ones(value) ? value.operand(0) : value;
}

// x op constant, in either order if that is the same.
struct Step {
  Value x;
  Value constant;
};

std::optional<Step> as_step(Value value, BinaryOp op) {
  Step step;
  const auto is_constant = [](Value operand) { return unstretched(operand).is_constant(); };
  const auto pattern = m::binary(op, m::capture(step.x), m::capture(step.constant, is_constant));
  if (!matches(value, pattern) || step.x.shape() != value.shape()) return std::nullopt;
  return Step{step.x, unstretched(step.constant)};
}

// Nothing if the result would be larger than both.
std::optional<Value> combined(BinaryOp op, Value a, Value b) {
  const Value result = make_binary(op, a, b);
  if (result.shape() != a.shape() && result.shape() != b.shape()) return std::nullopt;
  return result;
}

// Divides a value by changing only the constants that it is made with.
struct Division {
  std::optional<Value> of(Value x, int depth = 0) {
    if (unstretched(x).is_constant()) return combined(Divide, unstretched(x), divisor);
    if (x.shape() != shape) return std::nullopt;
    if (is_static_dequantize(x)) {
      const std::optional<Value> scale = of(x.operand(kScale));
      if (!scale) return std::nullopt;
      return remake(x, {x.operand(kValues), x.operand(kZeroPoint), *scale});
    }
    if (context.use_count(x) != 1 || depth == kDeepestFold) return std::nullopt;
    if (const std::optional<Step> scaled = as_step(x, Multiply)) {
      has_sums |= is_float_sums(scaled->x);
      const std::optional<Value> scale = of(scaled->constant);
      return scale ? std::optional(remake(x, {scaled->x, *scale})) : std::nullopt;
    }
    if (!is_binary(x, Add) && !is_binary(x, Max) && !is_binary(x, Min)) return std::nullopt;
    const std::optional<Value> a = of(x.operand(0), depth + 1);
    const std::optional<Value> b = a ? of(x.operand(1), depth + 1) : std::nullopt;
    return b ? std::optional(remake(x, {*a, *b})) : std::nullopt;
  }

  const RewriteContext& context;
  Value divisor;
  Shape shape;
  bool has_sums = false;
};

// Whether scaled sums reach it through floats alone, so that its last bit depends on folded scales.
bool follows_scaled_sums(Value value) {
  std::vector<Value> found = {value};
  std::set<ValueId> seen;
  for (size_t i = 0; i < std::min(found.size(), kMaxValuesBackToSums); ++i) {
    const Value x = found[i];
    if (matches(x, m::multiply(is_float_sums, m::any))) return true;
    if (!is_float(x.dtype()) || (!is_elementwise(x.op()) && x.op() != Op::Reduce)) continue;
    for (const Value operand : x.operands())
      if (!operand.is_constant() && seen.insert(operand.id()).second) found.push_back(operand);
  }
  return false;
}

}  // namespace

bool is_float_sums(Value value) {
  const auto sums = m::of_type(DType::I32, [](Value source) { return is_contraction(source); });
  const auto floats = m::of_type(DType::F32, m::cast(m::either(sums, m::add(sums, m::constant))));
  const auto varies = [](Value scale) { return !scale.is_constant(); };
  return matches(value, m::either(floats, m::multiply(floats, varies)));
}

// For a second bias, and for a BatchNormalization.
//
//   (sums * s + b) * c   ->   sums * (s * c) + b * c
//   (sums * s + b) - c   ->   sums * s + (b - c)
std::optional<Value> rules::merge_scales_and_biases(Value value, const RewriteContext& context) {
  const auto* binary = value.as<Binary>();
  if (binary == nullptr || value.dtype() != DType::F32) return std::nullopt;
  const BinaryOp op = binary->op;
  if (op != Add && op != Subtract && op != Multiply) return std::nullopt;
  const std::optional<Step> last = as_step(value, op);
  if (!last || context.use_count(last->x) != 1) return std::nullopt;
  const std::optional<Step> biased = as_step(last->x, Add);
  const Value product = biased ? biased->x : last->x;
  const std::optional<Step> scaled = as_step(product, Multiply);
  if (!scaled || !is_float_sums(scaled->x) || context.use_count(product) != 1) return std::nullopt;

  const auto merged = [&](Value constant) {
    const std::optional<Value> result = combined(op, constant, last->constant);
    return result && all_elements(*result, is_finite) ? result : std::nullopt;
  };
  if (op != Multiply) {
    if (!biased && op == Add) return std::nullopt;
    // Two numbers may be meant to round what lies between them: see `merge_scalars`.
    if (biased && has_one_element(biased->constant) && has_one_element(last->constant))
      return std::nullopt;
    const std::optional<Value> bias = merged(biased ? biased->constant : make_number(value, 0));
    return bias ? std::optional(make(last->x, Binary{Add}, {product, *bias})) : std::nullopt;
  }
  const std::optional<Value> scale = merged(scaled->constant);
  if (!scale) return std::nullopt;
  const Value result = remake(product, {scaled->x, *scale});
  if (!biased) return result;
  const std::optional<Value> bias = merged(biased->constant);
  return bias ? std::optional(remake(last->x, {result, *bias})) : std::nullopt;
}

// The next quantisation's scales, or any divisors, join the sums' own, and those of a residual
// connection. That saves a division for each result.
//
//   quantize (max(sums * s + b, 0)) z t   ->   quantize (max(sums * (s / t) + b / t, 0)) z
std::optional<Value> rules::fold_output_scale(Value value, const RewriteContext& context) {
  const bool quantizes = is_scaled(value, Op::Quantize);
  if (!quantizes && !is_binary(value, Divide)) return std::nullopt;
  const Value divisor = unstretched(value.operands().back());
  if (divisor.dtype() != DType::F32 || !all_elements(divisor, is_positive_and_moderate))
    return std::nullopt;
  Division division = {context, divisor, value.shape()};
  const std::optional<Value> x = division.of(value.operand(0));
  if (!x || !division.has_sums) return std::nullopt;
  return quantizes ? remake(value, {*x, value.operand(kZeroPoint)}) : *x;
}

// Where a divisor cannot join the sums' scale, it at least becomes a factor. The simplifier would
// not dare, once it sees the rounding that a Quantize is made of.
//
//   quantize (swish (sums * s)) z t   ->   quantize (swish (sums * s) * (1 / t)) z
std::optional<Value> rules::multiply_sums_by_reciprocal(Value value,
                                                        const RewriteContext& context) {
  const bool quantizes = is_scaled(value, Op::Quantize);
  if ((!quantizes && !is_binary(value, Divide)) || !value.operands().back().is_constant() ||
      !follows_scaled_sums(value.operand(0)))
    return std::nullopt;
  if (!quantizes) return multiply_by_reciprocal(value, context);
  const Value scale = value.operand(kScale);
  if (!all_elements(scale, is_moderate)) return std::nullopt;
  const Value factor = make_binary(Divide, make_number(scale, 1), scale);
  return remake(value,
                {make_binary(Multiply, value.operand(kValues), factor), value.operand(kZeroPoint)});
}

}  // namespace onnxc::opt
