#include "opt/passes/precision.h"

#include "opt/passes/dot_products.h"
#include "opt/passes/rules.h"

namespace onnxc::opt {
namespace {

constexpr int64_t kLeastDepthForBf16 = 16;

bool gains_from_bf16(Value contraction) {
  const Dim depth = contraction.operand(1).dim(summed_axes(contraction).front());
  return fills_whole_words(contraction) && depth.range().max >= kLeastDepthForBf16;
}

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
                                      const PrecisionPolicy& policy) {
  using enum ComputeType;
  const ComputeType present = compute_type(value.primitive().operation);
  if (!is_contraction(value) || value.dtype() != DType::F32 ||
      (present != Full && present != AllowInt8))
    return std::nullopt;
  const ComputeType wanted =
      policy({value.primitive(), value.graph().source_of(value.id()), context.composite});
  const bool blocks =
      (wanted == Int8Blocks || present == AllowInt8) && gains_from_int8_blocks(value);
  if (!blocks && (wanted != Bf16 || !gains_from_bf16(value))) return std::nullopt;
  return make(value, with_compute_type(value, blocks ? Int8Blocks : Bf16), value.operands());
}

}  // namespace

std::unique_ptr<Graph> set_compute_types(const Graph& graph, const PrecisionPolicy& policy) {
  return rewrite(graph, {[&](Value value, const auto& context) {
                   return set_compute_type(value, context, policy);
                 }});
}

bool has_compute_type(Graph& graph, ComputeType compute) {
  return any_value(graph,
                   [=](Value x) { return compute_type(x.primitive().operation) == compute; });
}

}  // namespace onnxc::opt
