#include "opt/passes/tensor_cores.h"

#include "opt/passes/precision.h"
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

std::optional<Value> follow_type(Value value, const RewriteContext&) {
  if (!is_contraction(value) || value.dtype() != DType::F32 || value.is_constant() ||
      !gains_from_rounding(value))
    return std::nullopt;
  const DType type = stored_type(value.operand(0));
  const ComputeType compute = type == DType::F16 ? ComputeType::F16 : ComputeType::Bf16;
  if ((type != DType::F16 && type != DType::BF16) ||
      (stored_type(value.operand(1)) != type && !is_quantised(value.operand(1))) ||
      compute_type(value.primitive().operation) == compute)
    return std::nullopt;
  return make(value, with_compute_type(value, compute), value.operands());
}

std::optional<Value> convert_operands(Value value, const RewriteContext&) {
  const ComputeType compute = compute_type(value.primitive().operation);
  if ((compute != ComputeType::F16 && compute != ComputeType::Bf16) ||
      value.operand(0).dtype() != DType::F32 ||
      (value.op() == Op::MatMul && is_quantised(value.operand(1))))
    return std::nullopt;
  const auto narrowed = [&](Value operand) {
    std::vector<Value> views;
    const Value source = under_views(operand, &views);
    return replay(views, make_cast(source, compute == ComputeType::F16 ? DType::F16 : DType::BF16));
  };
  return remake(value, {narrowed(value.operand(0)), narrowed(value.operand(1))});
}

}  // namespace

std::unique_ptr<Graph> follow_half_types(const Graph& graph) {
  return rewrite(graph, {follow_type});
}

std::unique_ptr<Graph> convert_half_operands(const Graph& graph) {
  return rewrite(graph, {convert_operands});
}

}  // namespace onnxc::opt
