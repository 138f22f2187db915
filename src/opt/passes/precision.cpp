#include "opt/passes/precision.h"

#include "opt/passes/dot_products.h"
#include "opt/passes/rules.h"

namespace onnxc::opt {
namespace {

constexpr int64_t kLeastDepthToRound = 16;

// Constant 4-bit weights, with one scale and zero point for each block of the left operand.
bool gains_from_int8_blocks(Value contraction) {
  const Value weights = under_views(contraction.operand(1));
  const auto nibbles = [](Value q) {
    return bit_width(q.dtype()) == 4 && q.dim(-1) % kInt8Block == 0;
  };
  const auto per_block = [](Value parameter) { return parameter.dim(-1) == 1; };
  return contraction.op() == Op::MatMul && contraction.operand(0).dim(-1) % kInt8Block == 0 &&
         weights.is_constant() && weights.rank() > 0 && weights.operand_count() == 3 &&
         matches(weights, m::op(Op::Dequantize, nibbles, per_block, per_block));
}

std::optional<Value> set_compute_type(Value value, const RewriteContext& context,
                                      const PrecisionPolicy& policy, bool has_int8_blocks) {
  using enum ComputeType;
  const ComputeType present = compute_type(value.primitive().operation);
  if (!is_contraction(value) || value.dtype() != DType::F32 ||
      (present != Full && present != AllowInt8))
    return std::nullopt;
  const ComputeType wanted =
      policy({value.primitive(), value.graph().source_of(value.id()), context.composite});
  const bool blocks = has_int8_blocks && (wanted == Int8Blocks || present == AllowInt8) &&
                      gains_from_int8_blocks(value);
  const bool rounds = wanted == Bf16 || wanted == Tf32 || wanted == F16;
  if (!blocks && (!rounds || !gains_from_rounding(value))) return std::nullopt;
  return make(value, with_compute_type(value, blocks ? Int8Blocks : wanted), value.operands());
}

}  // namespace

bool gains_from_rounding(Value contraction) {
  const Dim depth = contraction.operand(1).dim(summed_axes(contraction).front());
  return fills_whole_words(contraction) && depth.range().max >= kLeastDepthToRound;
}

std::unique_ptr<Graph> set_compute_types(const Graph& graph, const PrecisionPolicy& policy,
                                         bool has_int8_blocks) {
  return rewrite(graph, {[&](Value value, const auto& context) {
                   return set_compute_type(value, context, policy, has_int8_blocks);
                 }});
}

bool has_compute_type(Graph& graph, ComputeType compute) {
  return any_value(graph,
                   [=](Value x) { return compute_type(x.primitive().operation) == compute; });
}

}  // namespace onnxc::opt
