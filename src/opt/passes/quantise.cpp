#include "opt/passes/quantise.h"

#include <algorithm>
#include <cmath>

#include "ir/quantization.h"
#include "opt/passes/dot_products.h"
#include "opt/passes/rules.h"
#include "opt/passes/simplify.h"

namespace onnxc::opt {
namespace {

// No sum of this many products of zero-point adjusted bytes leaves 32 bits.
constexpr int64_t kLongestExactSum = (int64_t{1} << 31) / (255 * 255);
// Room for an activation, and for a model that spells out a Quantize.
constexpr size_t kLongestRounding = 8;

// The operands of Quantize and Dequantize.
enum : uint8_t { kValues, kZeroPoint, kScale };

bool is_quantised_type(DType dtype) { return is_integer(dtype) && bit_width(dtype) <= 8; }

bool is_scaled(Value value, Op op) { return value.op() == op && value.operand_count() > kScale; }

// Products and quotients of three such scales and a sum stay finite and normal.
bool is_moderate(double scale) { return std::abs(scale) > 0x1p-40 && std::abs(scale) < 0x1p24; }
bool is_positive_and_moderate(double scale) { return scale > 0 && is_moderate(scale); }

bool all_elements(Value value, bool (*holds)(double)) {
  const std::optional<Tensor> tensor = small_constant(value);
  return tensor && std::ranges::all_of(tensor->to_floats(), holds);
}

// A Dequantize of bytes whose constant parameters let integer arithmetic stand in for it.
bool is_static_dequantize(Value value) {
  if (!is_scaled(value, Op::Dequantize) || value.dtype() != DType::F32) return false;
  const Value q = value.operand(kValues);
  return is_byte(q.dtype()) && q.shape() == value.shape() &&
         all_elements(value.operand(kScale), is_moderate) &&
         is_constant_within(value.operand(kZeroPoint), q.dtype());
}

// For models that spell it with Cast, Sub and Mul nodes.
//
//   f32: (cast q - zero) * scale   ->   dequantize q zero scale
//   i32: cast q - zero             ->   dequantize q zero
std::optional<Value> raise_dequantize(Value value, const RewriteContext&) {
  Value steps = value;
  Value scale;
  Value widened;
  Value zero_point;
  const auto cast = m::capture(widened, m::cast([&](Value q) {
                                 return is_quantised_type(q.dtype()) && q.shape() == value.shape();
                               }));
  const auto adjusted = m::subtract(cast, m::capture(zero_point));
  const auto scaled =
      m::multiply(m::capture(steps, m::either(adjusted, cast)), m::capture(scale, m::constant));
  if (!matches(value, m::either(m::of_type(DType::F32, scaled), m::of_type(DType::I32, adjusted))))
    return std::nullopt;
  std::vector<Value> operands = {widened.operand(0),
                                 steps == widened ? make_number(value, 0) : zero_point};
  if (scale) operands.push_back(scale);
  std::vector<int32_t> origins = steps.primitive().origins;
  add_origins(origins, value.graph().origins());
  value.graph().set_origins(std::move(origins));
  return make(widened, Dequantize{}, operands);
}

bool only_picks_elements(Value value) {
  if (const auto* pool = value.as<WindowReduce>())
    return pool->combiner == Combiner::Max &&
           all_elements(value.operand(0).operand(kScale), is_positive_and_moderate);
  return is_view(value.op()) || value.op() == Op::Gather;
}

// Views, gathers and maximum pools work on the quantised values.
//
//   transpose (dequantize q z s)   ->   dequantize (transpose q) (transpose z) (transpose s)
std::optional<Value> delay_dequantize(Value value, const RewriteContext&) {
  if (value.operand_count() == 0) return std::nullopt;
  const Value real = value.operand(0);
  if (!is_scaled(real, Op::Dequantize) || !only_picks_elements(value) ||
      !is_static_dequantize(real))
    return std::nullopt;
  const std::optional<Value> zero_point = follow(real.operand(kZeroPoint), value);
  const std::optional<Value> scale = follow(real.operand(kScale), value);
  if (!zero_point || !scale) return std::nullopt;
  return add_inferred(Dequantize{}, {replay({value}, real.operand(kValues)), *zero_point, *scale});
}

// The parts of a concatenation are quantised before they are joined.
std::optional<Value> quantize_before_concat(Value value, const RewriteContext& context) {
  if ((value.op() != Op::Quantize && value.op() != Op::Cast) || !is_byte(value.dtype()))
    return std::nullopt;
  std::vector<Value> steps;
  Value source = value;
  for (; source.op() != Op::Concat; source = source.operand(0)) {
    const std::vector<Value> operands = source.operands();
    const bool is_step = source == value || source.op() == Op::Unary || source.op() == Op::Binary;
    if (!is_step || steps.size() == kLongestRounding || context.use_count(source.operand(0)) != 1 ||
        !std::all_of(operands.begin() + 1, operands.end(), has_one_element))
      return std::nullopt;
    steps.push_back(source);
  }
  if (source.dtype() != DType::F32) return std::nullopt;
  std::vector<Value> parts = source.operands();
  for (Value& part : parts) part = replay(steps, part);
  return make(value, source.primitive().operation, parts);
}

std::optional<Value> contract_integers(Value value, const RewriteContext&) {
  if (!is_contraction(value)) return std::nullopt;
  const Value left = value.operand(0);
  const Value right = value.operand(1);
  if (!is_static_dequantize(left) || !is_static_dequantize(right) ||
      !has_one_element(left.operand(kScale)) || !has_one_element(left.operand(kZeroPoint)))
    return std::nullopt;
  Dim depth = 1;
  for (const int axis : summed_axes(value)) {
    if (right.operand(kScale).dim(axis) != 1) return std::nullopt;
    depth = depth * right.dim(axis);
  }
  if (depth.range().max > kLongestExactSum) return std::nullopt;

  const auto adjusted = [](Value real) {
    return add_inferred(Dequantize{},
                        {real.operand(kValues), make_cast(real.operand(kZeroPoint), DType::I32)});
  };
  const Value sums = add_inferred(with_compute_type(value, ComputeType::Int8),
                                  {adjusted(left), adjusted(right)}, {DType::I32, value.shape()});
  const Value scale = make_binary(BinaryOp::Multiply, along_result(right.operand(kScale), value),
                                  left.operand(kScale));
  return make_binary(BinaryOp::Multiply, make_cast(sums, DType::F32), scale);
}

// The next quantisation's scale, or any divisor, joins the sum's own scale. That saves a division
// for each result.
//
//   quantize (max(sums * s + b, 0)) z t   ->   quantize (max(sums * (s / t) + b / t, 0)) z
std::optional<Value> fold_output_scale(Value value, const RewriteContext& context) {
  const bool quantizes = is_scaled(value, Op::Quantize);
  if (!quantizes && !is_binary(value, BinaryOp::Divide)) return std::nullopt;
  const Value divisor = value.operands().back();
  if (!has_one_element(divisor) || !all_elements(divisor, is_positive_and_moderate))
    return std::nullopt;
  std::vector<Value> steps;  // Each has a constant second operand, which is to be divided.
  Value x = value.operand(0);
  for (const BinaryOp op : {BinaryOp::Max, BinaryOp::Add, BinaryOp::Multiply}) {
    if (!is_binary(x, op) || context.use_count(x) != 1 || !x.operand(1).is_constant()) continue;
    steps.push_back(x);
    x = x.operand(0);
  }
  const auto sums = m::of_type(DType::I32, [](Value source) { return is_contraction(source); });
  if (steps.empty() || !is_binary(steps.back(), BinaryOp::Multiply) || !matches(x, m::cast(sums)))
    return std::nullopt;
  for (auto step = steps.rbegin(); step != steps.rend(); ++step)
    x = remake(*step, {x, make_binary(BinaryOp::Divide, step->operand(1), divisor)});
  return quantizes ? remake(value, {x, value.operand(kZeroPoint)}) : x;
}

std::optional<Value> expand(Value value, const RewriteContext&) {
  if (value.op() != Op::Quantize && value.op() != Op::Dequantize) return std::nullopt;
  const bool is_weights = is_scaled(value, Op::Dequantize) && value.is_constant() &&
                          value.dtype() == DType::F32 &&
                          is_quantised_type(value.operand(kValues).dtype());
  if (is_weights) return std::nullopt;
  return expand_quantization<Value>(
      value.primitive(), value.operands(),
      [&](const Operation& step, const std::vector<Value>& operands, DType dtype) {
        if (const auto* number = std::get_if<Constant>(&step))
          return constant(value.graph(), number->tensor);
        return add_inferred(step, operands, {dtype});
      });
}

}  // namespace

// Some spellings of weights, such as a division by the scale, match only once they are simplified.
std::optional<Value> rules::raise_quantised_weights(Value value, const RewriteContext& context) {
  if (!value.is_constant() || value.dtype() != DType::F32) return std::nullopt;
  return raise_dequantize(value, context);
}

std::unique_ptr<Graph> form_integer_contractions(const Graph& graph) {
  return rewrite(graph, {raise_dequantize, delay_dequantize, quantize_before_concat,
                         contract_integers, fold_output_scale});
}

std::unique_ptr<Graph> expand_quantize_primitives(const Graph& graph) {
  return rewrite(graph, {expand});
}

std::shared_ptr<Graph> quantise(std::shared_ptr<Graph> graph, IntegerDot dot) {
  const auto is_quantised = [](Value value) {
    return value.op() == Op::Quantize || value.op() == Op::Dequantize ||
           is_quantised_type(value.dtype());
  };
  if (!any_value(*graph, is_quantised)) return graph;
  return expand_quantize_primitives(
      *convert_integer_operands(*form_integer_contractions(*graph), dot));
}

}  // namespace onnxc::opt
