#include "opt/passes/tensor_cores.h"

#include <vector>

#include "opt/passes/dot_products.h"
#include "opt/passes/rules.h"

namespace onnxc::opt {
namespace {

bool is_quantised(Value weights) {
  return weights.is_constant() && under_views(weights).op() == Op::Dequantize;
}

// The type that it was widened from, or else its own.
DType stored_type(Value operand) {
  const Value source = under_views(operand);
  return source.op() == Op::Cast ? source.operand(0).dtype() : source.dtype();
}

// Whether it multiplies by activations what comes from the exponentials of a softmax.
bool weighs_values(Value value) {
  constexpr size_t kMaxSteps = 48;  // Keeps a round linear.
  if (value.op() != Op::MatMul || value.operand(1).is_constant()) return false;
  std::vector<Value> steps = {value.operand(0)};
  for (size_t next = 0; next < steps.size() && next < kMaxSteps; ++next) {
    const Value step = steps[next];
    if (matches(step, m::unary(UnaryOp::Exp, m::subtract(m::any, m::any)))) return true;
    if (!is_elementwise(step.op()) && !is_view(step.op())) continue;
    for (const Value operand : step.operands())
      if (is_float(operand.dtype()) && !operand.is_constant()) steps.push_back(operand);
  }
  return false;
}

// Ahead of its views, so that its producer stores 16 bits.
Value narrowed(Value operand, ComputeType compute) {
  std::vector<Value> views;
  const Value source = under_views(operand, &views);
  return replay(views, make_cast(source, compute == ComputeType::F16 ? DType::F16 : DType::BF16));
}

std::optional<Value> follow_type(Value value, const RewriteContext&) {
  if (!is_contraction(value) || value.dtype() != DType::F32 || value.is_constant() ||
      !gains_from_rounding(value))
    return std::nullopt;
  // An attention operator has its weights in f32.
  const DType type = stored_type(value.operand(weighs_values(value) ? 1 : 0));
  const ComputeType compute = type == DType::F16 ? ComputeType::F16 : ComputeType::Bf16;
  if ((type != DType::F16 && type != DType::BF16) ||
      (stored_type(value.operand(1)) != type && !is_quantised(value.operand(1))) ||
      compute_type(value.primitive().operation) == compute)
    return std::nullopt;
  return make(value, with_compute_type(value, compute), value.operands());
}

std::optional<Value> keep_weights(Value value, const RewriteContext&) {
  const ComputeType compute = compute_type(value.primitive().operation);
  if (compute == ComputeType::Tf32 && weighs_values(value))
    return make(value, with_compute_type(value, ComputeType::Full), value.operands());
  if ((compute != ComputeType::F16 && compute != ComputeType::Bf16) || !weighs_values(value) ||
      stored_type(value.operand(0)) == (compute == ComputeType::F16 ? DType::F16 : DType::BF16))
    return std::nullopt;
  return make(value, with_compute_type(value, ComputeType::Full),
              {value.operand(0), make_cast(narrowed(value.operand(1), compute), DType::F32)});
}

std::optional<Value> convert_operands(Value value, const RewriteContext&) {
  const ComputeType compute = compute_type(value.primitive().operation);
  if ((compute != ComputeType::F16 && compute != ComputeType::Bf16) ||
      value.operand(0).dtype() != DType::F32 ||
      (value.op() == Op::MatMul && is_quantised(value.operand(1))))
    return std::nullopt;
  return remake(value, {narrowed(value.operand(0), compute), narrowed(value.operand(1), compute)});
}

}  // namespace

std::unique_ptr<Graph> follow_half_types(const Graph& graph) {
  return rewrite(graph, {follow_type});
}

std::unique_ptr<Graph> keep_attention_weights(const Graph& graph) {
  return rewrite(graph, {keep_weights});
}

std::unique_ptr<Graph> convert_half_operands(const Graph& graph) {
  return rewrite(graph, {convert_operands});
}

}  // namespace onnxc::opt
