// Element-wise work fuses with what computes its operand only if no view lies between them. These
// rules move the views out of the way.
#include <algorithm>
#include <map>

#include "opt/passes/rules.h"
#include "opt/passes/simplify.h"

namespace onnxc::opt::rules {
namespace {

// A rule looks this far at most, which keeps a round linear.
constexpr size_t kMaxViews = 8;
constexpr size_t kMaxConeSize = 32;

// A composite ends in one of the others.
bool takes_epilogue(Op op) {
  return is_elementwise(op) || is_contraction(op) || op == Op::Reduce || op == Op::WindowReduce ||
         op == Op::Composite;
}

// The one operand, given once or more, that is not a one-element constant.
Value sole_varying_operand(Value value) {
  Value found;
  for (const Value operand : value.operands()) {
    if (has_one_element(operand) && operand.is_constant()) continue;
    if (found && found != operand) return {};
    found = operand;
  }
  return found;
}

}  // namespace

//   matmul -> reshape -> transpose -> multiply by 0.125
//   matmul -> multiply by 0.125 -> reshape -> transpose
std::optional<Value> hoist_above_views(Value value, const RewriteContext& context) {
  if (!is_elementwise(value.op()) || value.is_constant()) return std::nullopt;
  const Value varying = sole_varying_operand(value);
  if (!varying || varying.shape() != value.shape() || !context.is_only_user(value, varying))
    return std::nullopt;
  std::vector<Value> views;
  Value source = varying;
  while (source.op() == Op::Reshape || source.op() == Op::Transpose) {
    views.push_back(source);
    source = source.operand(0);
    if (views.size() > kMaxViews || context.use_count(source) != 1) return std::nullopt;
  }
  if (views.empty() || !takes_epilogue(source.op())) return std::nullopt;

  std::vector<Value> operands = value.operands();
  for (Value& operand : operands)
    operand = operand == varying ? source : reshaped(operand, Shape(source.rank(), 1));
  return replay(views, remake(value, operands));
}

//   [n,s,d] -reshape-> [n*s,d] -add bias-> [n*s,d] -reshape-> [n,s,d]   is one addition
std::optional<Value> cancel_surrounding_reshapes(Value value, const RewriteContext& context) {
  if (value.op() != Op::Reshape || !is_elementwise(value.operand(0).op())) return std::nullopt;
  const Shape& inner = value.operand(0).shape();
  const Shape& outer = value.shape();
  const auto is_undone = [&](Value source) {
    return source.op() == Op::Reshape && source.operand(0).shape() == outer &&
           source.shape() == inner;
  };
  // A new view of a full-sized operand would only move the problem.
  const auto can_follow = [&](Value source) {
    if (source.shape() == inner) return is_undone(source) || source.is_constant();
    return operand_shape_for(source.shape(), inner, outer).has_value();
  };
  size_t count = 0;
  const auto [members, sources] = cone_under(value, context, [&](Value member) {
    return is_elementwise(member.op()) && member.shape() == inner && count++ < kMaxConeSize;
  });
  if (std::ranges::none_of(sources, is_undone) || !std::ranges::all_of(sources, can_follow))
    return std::nullopt;

  std::map<ValueId, Value> moved;
  for (const Value source : sources) {
    moved[source.id()] = is_undone(source)
                             ? source.operand(0)
                             : reshaped(source, *operand_shape_for(source.shape(), inner, outer));
  }
  for (auto member = members.rbegin(); member != members.rend(); ++member) {
    std::vector<Value> operands = member->operands();
    for (Value& operand : operands) operand = moved.at(operand.id());
    moved[member->id()] = remake(*member, operands);
  }
  return moved.at(value.operand(0).id());
}

}  // namespace onnxc::opt::rules
