#include "opt/passes/context.h"

#include <algorithm>
#include <utility>

#include "ir/walk.h"

namespace onnxc::opt {
namespace {

bool takes_steps(const Primitive& primitive) {
  if (const auto* unary = std::get_if<Unary>(&primitive.operation)) {
    return unary->op == UnaryOp::Floor || unary->op == UnaryOp::Ceil ||
           unary->op == UnaryOp::Round || unary->op == UnaryOp::Sign;
  }
  if (const auto* binary = std::get_if<Binary>(&primitive.operation))
    return binary->op == BinaryOp::Remainder;
  const Op op = primitive.op();
  return op == Op::Compare || op == Op::Bitcast ||
         (op == Op::Cast && !is_float(primitive.type.dtype));
}

// Implementations differ in the last bit of these anyway.
bool is_approximate(const Primitive& primitive) {
  if (const auto* unary = std::get_if<Unary>(&primitive.operation))
    return unary->op > UnaryOp::Sqrt;
  return primitive.op() == Op::MatMul || primitive.op() == Op::Convolution;
}

}  // namespace

int RewriteContext::use_count(Value value) const {
  return value.id() < std::ssize(use_counts_) ? use_counts_[value.id()] : 0;
}

bool RewriteContext::is_only_user(Value user, Value operand) const {
  const std::vector<ValueId>& operands = user.primitive().operands;
  return use_count(operand) == std::count(operands.begin(), operands.end(), operand.id());
}

void RewriteContext::add_uses(ValueId id, int count) {
  use_counts_.resize(graph_.size());
  std::vector<std::pair<ValueId, int>> work = {{id, count}};
  while (!work.empty()) {
    const auto [changed, change] = work.back();
    work.pop_back();
    const bool was_used = use_counts_[changed] > 0;
    use_counts_[changed] += change;
    if (was_used == (use_counts_[changed] > 0)) continue;
    for (const ValueId operand : graph_.at(changed).operands)
      work.emplace_back(operand, was_used ? -1 : 1);
  }
}

std::vector<bool> find_last_bits_that_matter(const Graph& graph,
                                             const std::vector<std::vector<ValueId>>& order) {
  std::vector<bool> matters(graph.size());
  std::vector<bool> is_live(graph.size());
  for (RegionId region = 0; region < graph.region_count(); ++region) {
    for (const ValueId id : order[region]) is_live[id] = true;
    // What leaves an If or a Loop is not followed further.
    if (region != kRootRegion)
      for (const ValueId id : graph.region(region).results) matters[id] = true;
  }
  for (ValueId id = graph.size() - 1; id >= 0; --id) {
    const Primitive& primitive = graph.at(id);
    if (!is_live[id] || is_approximate(primitive)) continue;
    if (matters[id] || takes_steps(primitive) || gives_tuple(primitive.op()))
      for (const ValueId operand : primitive.operands) matters[operand] = true;
  }
  return matters;
}

}  // namespace onnxc::opt
