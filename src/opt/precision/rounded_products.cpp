#include "opt/precision/rounded_products.h"

#include "opt/passes/rules.h"
#include "opt/precision/rounded_inputs.h"

namespace onnxc::opt {
namespace {

// The steps stay floats, which hold them exactly and take any depth.
std::optional<Value> expand(Value value, const RewriteContext&) {
  using enum BinaryOp;
  const ComputeType compute = compute_type(value.primitive().operation);
  if (compute != ComputeType::Int8Rows && compute != ComputeType::Int7Rows) return std::nullopt;
  const RoundedInput rows = round_rows(value.operand(0));
  const Value left = make_binary(Subtract, make_cast(rows.bytes, DType::F32),
                                 make_cast(rows.zero_point, DType::F32));

  const Value b = value.operand(1);
  const Value largest =
      add_inferred(Reduce{Combiner::Max, {b.rank() - 2}}, {make_unary(UnaryOp::Abs, b)});
  const Value step = make_number(b, 1.0 / (compute == ComputeType::Int8Rows ? 127 : 63));
  const Value scales =
      make_binary(Max, make_binary(Multiply, largest, step), make_number(b, kLeastInputScale));
  const Value factors = make_binary(Divide, make_number(b, 1), scales);
  const Value right = make_unary(UnaryOp::Round, make_binary(Multiply, b, factors));

  const Value sums = make(value, MatMul{}, {left, right});
  return make_binary(Multiply, make_binary(Multiply, sums, scales), rows.scale);
}

}  // namespace

std::unique_ptr<Graph> expand_rounded_products(const Graph& graph) {
  return rewrite(graph, {expand});
}

}  // namespace onnxc::opt
