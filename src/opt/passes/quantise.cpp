#include "opt/passes/quantise.h"

#include <utility>
#include <vector>

#include "ir/quantization.h"
#include "opt/passes/dot_products.h"
#include "opt/passes/quantise_rules.h"

namespace onnxc::opt {
namespace {

// No sum of this many products of zero-point adjusted bytes leaves 32 bits.
constexpr int64_t kLongestExactSum = (int64_t{1} << 31) / (255 * 255);

bool is_quantised_type(DType dtype) { return is_integer(dtype) && bit_width(dtype) <= 8; }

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

std::optional<Value> expand(Value value, const RewriteContext&) {
  if (value.op() != Op::Quantize && value.op() != Op::Dequantize) return std::nullopt;
  const bool is_weights = is_scaled(value, Op::Dequantize) && value.is_constant() &&
                          value.dtype() == DType::F32 &&
                          is_quantised_type(value.operand(kValues).dtype());
  // The evaluator rounds weights far faster in one step.
  const bool rounds_weights = is_scaled(value, Op::Quantize) && is_byte(value.dtype()) &&
                              value.is_constant() && value.operand(kValues).op() == Op::Constant &&
                              value.operand(kValues).shape() == value.shape() &&
                              !is_small(value.type());
  if (is_weights || rounds_weights) return std::nullopt;
  return expand_quantization<Value>(
      value.primitive(), value.operands(),
      [&](const Operation& step, const std::vector<Value>& operands, DType dtype) {
        if (const auto* number = std::get_if<Constant>(&step))
          return constant(value.graph(), number->tensor);
        return add_inferred(step, operands, {dtype});
      });
}

}  // namespace

bool is_static_dequantize(Value value) {
  if (!is_scaled(value, Op::Dequantize) || value.dtype() != DType::F32) return false;
  const Value q = value.operand(kValues);
  return is_byte(q.dtype()) && q.shape() == value.shape() &&
         all_elements(value.operand(kScale), is_moderate) &&
         is_constant_within(value.operand(kZeroPoint), q.dtype());
}

// Some spellings of weights, such as a division by the scale, match only once they are simplified.
std::optional<Value> rules::raise_quantised_weights(Value value, const RewriteContext& context) {
  if (!value.is_constant() || value.dtype() != DType::F32) return std::nullopt;
  return raise_dequantize(value, context);
}

std::unique_ptr<Graph> form_integer_contractions(const Graph& graph) {
  std::vector<Rule> table = {
      raise_dequantize,
      delay_dequantize,
      contract_integers,

      rules::cancel_requantize,
      rules::quantize_before_concat,
      rules::quantize_before_moving,
      rules::drop_saturated_clamp,

      rules::merge_scales_and_biases,
      rules::fold_output_scale,
      rules::multiply_sums_by_reciprocal,

      rules::find_range_by_rows,
  };
  // Only beside integer products do a norm's divisions take a share of the time.
  for (ValueId id = 0; id < graph.size(); ++id) {
    if (graph.at(id).op() != Op::Quantize || graph.at(id).constness != Constness::Variable)
      continue;
    table.emplace_back(rules::multiply_by_inverse_deviation);
    break;
  }
  return rewrite(graph, table);
}

std::unique_ptr<Graph> expand_quantize_primitives(const Graph& graph) {
  return rewrite(graph, {expand, rules::hoist_scalar_work});
}

std::shared_ptr<Graph> quantise(std::shared_ptr<Graph> graph, IntegerDot dot, bool has_short_sums) {
  const auto is_quantised = [](Value value) {
    return value.op() == Op::Quantize || value.op() == Op::Dequantize ||
           is_quantised_type(value.dtype());
  };
  if (!any_value(*graph, is_quantised)) return graph;
  return expand_quantize_primitives(
      *convert_integer_operands(*form_integer_contractions(*graph), dot, has_short_sums));
}

}  // namespace onnxc::opt
