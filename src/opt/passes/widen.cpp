#include "opt/passes/widen.h"

#include <algorithm>

#include "opt/passes/rules.h"

namespace onnxc::opt {
namespace {

bool is_half(DType dtype) { return dtype == DType::F16 || dtype == DType::BF16; }

// Whether it only gives an operator's result its type. A model's own Cast is meant to round.
bool is_downcast(Value value) {
  if (value.op() != Op::Cast || !is_half(value.dtype()) || value.operand(0).dtype() != DType::F32 ||
      value.is_constant())
    return false;
  const std::vector<int32_t>& origins = value.primitive().origins;
  return std::none_of(origins.begin(), origins.end(), [&](int32_t origin) {
    const std::string& op_type = value.graph().info().nodes.at(origin).source.op_type;
    return op_type == "Cast" || op_type == "CastLike";
  });
}

bool is_arithmetic(Op op) {
  return op == Op::Unary || op == Op::Binary || op == Op::Reduce || op == Op::Scan ||
         op == Op::WindowReduce;
}

bool moves_elements(Op op) {
  return is_view(op) || op == Op::Pad || op == Op::Concat || op == Op::Gather || op == Op::Scatter;
}

bool reads_elements(Op op) {
  return op == Op::Compare || op == Op::Select || op == Op::Cast || op == Op::ArgReduce;
}

std::optional<Value> compute_wide(Value value, const RewriteContext&) {
  std::vector<Value> operands = value.operands();
  const auto is_stored_half = [&](Value x) {
    return is_half(x.dtype()) && !is_downcast(x) && !x.is_constant();
  };
  const Op op = value.op();
  const bool follows_wide = std::ranges::any_of(operands, is_downcast);
  const bool joins_half = std::ranges::any_of(operands, is_stored_half);
  const bool computes = is_arithmetic(op) && is_half(value.dtype()) && !value.is_constant();
  // A cache of fixed size may take its new row by a select, which spreads that row over all.
  const auto is_whole = [&](Value x) { return x.shape() == value.shape(); };
  const bool updates_half =
      op == Op::Select &&
      std::ranges::any_of(operands, [&](Value x) { return is_stored_half(x) && is_whole(x); }) &&
      std::ranges::none_of(operands, [&](Value x) { return is_downcast(x) && is_whole(x); });
  const bool passes_on =
      follows_wide && !updates_half && (reads_elements(op) || (moves_elements(op) && !joins_half));
  // A string shows the digits of its source's type.
  if ((!computes && !passes_on) || value.dtype() == DType::String) return std::nullopt;

  for (Value& operand : operands)
    if (is_half(operand.dtype()))
      operand = is_downcast(operand) ? operand.operand(0) : make_cast(operand, DType::F32);
  if (op == Op::Cast && value.dtype() == DType::F32) return operands.front();
  if (op == Op::Cast || !is_half(value.dtype())) return remake(value, operands);
  return make_cast(add_inferred(value.primitive().operation, operands, {DType::F32, value.shape()}),
                   value.dtype());
}

}  // namespace

bool has_half_floats(Graph& graph) {
  return any_value(graph, [](Value x) { return is_half(x.dtype()) && x.op() != Op::Constant; });
}

std::unique_ptr<Graph> widen_intermediates(const Graph& graph) {
  return rewrite(graph, {compute_wide});
}

}  // namespace onnxc::opt
