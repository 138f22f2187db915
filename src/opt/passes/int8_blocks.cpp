#include "opt/passes/int8_blocks.h"

#include "opt/passes/rules.h"

namespace onnxc::opt {
namespace {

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

std::optional<Value> choose(Value value, const RewriteContext&) {
  if (compute_type(value.primitive().operation) != ComputeType::AllowInt8 ||
      value.dtype() != DType::F32 || !gains_from_int8_blocks(value))
    return std::nullopt;
  return make(value, MatMul{ComputeType::Int8Blocks}, value.operands());
}

}  // namespace

std::unique_ptr<Graph> choose_int8_blocks(const Graph& graph) { return rewrite(graph, {choose}); }

}  // namespace onnxc::opt
