#include "opt/offload/composites.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <set>
#include <utility>

namespace onnxc::opt {
namespace {

constexpr int kDeepestArgument = 3;  // On the shortest way from the root of any composite.

bool is_near(double a, double b) { return std::abs(a - b) <= 1e-6 * std::abs(b); }

bool is_alike(const Operation& a, const Operation& b) {
  const auto* reduce = std::get_if<Reduce>(&a);
  return a.index() == b.index() && keyword_of(a) == keyword_of(b) &&
         (reduce == nullptr || reduce->combiner == std::get<Reduce>(b).combiner);
}

bool commutes(const Operation& operation) {
  const auto* binary = std::get_if<Binary>(&operation);
  return binary != nullptr && binary->op != BinaryOp::Subtract && binary->op != BinaryOp::Divide;
}

}  // namespace

CompositeFinder::CompositeFinder(const Graph& graph, const Roles& roles)
    : graph_(graph), roles_(roles) {
  using enum BinaryOp;
  const auto of = [&](BinaryOp op, const Pattern& a, const Pattern& b) {
    return is(Binary{op}, {a, b});
  };
  const auto times = [&](const Pattern& a, const Pattern& b) { return of(Multiply, a, b); };
  const auto sum = [&](const Pattern& a) { return is(Reduce{Combiner::Add}, {a}); };
  const Pattern x = [this](ValueId id) { return id == x_; };
  const Pattern zero = number(0);
  const Pattern half = number(0.5);
  const Pattern one = number(1);

  const Pattern power = is(Unary{UnaryOp::Exp}, {of(Subtract, x, is(Reduce{Combiner::Max}, {x}))});
  const auto mean = [&](const Pattern& a, ValueId& factor) -> Pattern {
    const Pattern plain = times(sum(a), any_number(factor));
    const Pattern in_f64 = is(Cast{}, {times(sum(is(Cast{}, {a})), any_number(factor))});
    return [=](ValueId id) { return plain(id) || in_f64(id); };
  };
  const Pattern centred = of(Subtract, x, mean(x, factor_));
  const Pattern variance = mean(times(centred, centred), second_factor_);
  const Pattern deviation = is(Unary{UnaryOp::Sqrt}, {of(Add, variance, any_number(epsilon_))});
  const Pattern scale = [this](ValueId id) { return roles_.is_ready(scale_ = id); };
  const Pattern step =
      of(Add, is(Unary{UnaryOp::Erf}, {times(x, number(1 / std::numbers::sqrt2))}), one);
  const Pattern ramp = of(Min, of(Max, of(Add, times(x, number(1.0 / 6)), half), zero), one);
  const Pattern is_negative = is(Compare{CompareOp::Less}, {x, zero});
  forms_ = {
      {"softmax", times(power, of(Divide, one, sum(power)))},
      {"softmax", of(Divide, power, sum(power))},
      {"normalize", times(centred, of(Divide, scale, deviation)), {&epsilon_, &scale_}},
      {"normalize", of(Divide, centred, deviation), {&epsilon_}},
      {"gelu", times(times(x, step), half)},
      {"gelu", times(times(x, half), step)},
      {"gelu", times(times(half, step), x)},
      {"swish", times(x, is(Unary{UnaryOp::Sigmoid}, {x}))},
      {"hard_swish", times(x, ramp)},
      {"leaky_relu", is(Select{}, {is_negative, times(x, any_number(factor_)), x}), {&factor_}},
  };
}

CompositeFinder::Pattern CompositeFinder::is(Operation operation,
                                             std::vector<Pattern> operands) const {
  return [this, operation = std::move(operation), operands = std::move(operands)](ValueId id) {
    const Primitive& primitive = graph_.at(id);
    if (!is_alike(primitive.operation, operation)) return false;
    const auto fit = [&](auto given) {
      return std::all_of(operands.begin(), operands.end(),
                         [&](const Pattern& pattern) { return pattern(*given++); });
    };
    return fit(primitive.operands.begin()) ||
           (commutes(operation) && fit(primitive.operands.rbegin()));
  };
}

std::optional<double> CompositeFinder::number_in(ValueId id) const {
  const auto* constant = std::get_if<Constant>(&graph_.at(id).operation);
  if (constant == nullptr || constant->tensor.size() != 1 || !is_float(constant->tensor.dtype()))
    return std::nullopt;
  return constant->tensor.to_floats().front();
}

CompositeFinder::Pattern CompositeFinder::number(double value) const {
  return [this, value](ValueId id) { return is_near(number_in(id).value_or(NAN), value); };
}

CompositeFinder::Pattern CompositeFinder::any_number(ValueId& kept) const {
  return [this, &kept](ValueId id) { return number_in(kept = id).has_value(); };
}

std::optional<Offer> CompositeFinder::enclose(ValueId root, const Form& form) const {
  Offer offer = {form.kind, {x_}};
  for (const ValueId* operand : form.operands) offer.operands.push_back(*operand);
  std::set<ValueId> parts = {root};
  for (std::vector<ValueId> waiting = {root}; !waiting.empty();) {
    const Primitive& part = graph_.at(waiting.back());
    waiting.pop_back();
    for (const ValueId operand : part.operands)
      if (operand != x_ && !roles_.is_ready(operand) && parts.insert(operand).second)
        waiting.push_back(operand);
  }
  offer.inside.assign(parts.begin(), std::prev(parts.end()));

  std::set<Axes> axes;
  for (const ValueId part : offer.inside) {
    const Primitive& primitive = graph_.at(part);
    const std::vector<ValueId>& users = roles_.users[part];
    if (roles_.is_result[part] || primitive.region != graph_.at(root).region ||
        !std::all_of(users.begin(), users.end(), [&](ValueId id) { return parts.contains(id); }))
      return std::nullopt;
    const DType dtype = primitive.type.dtype;
    if (primitive.op() == Op::Cast && dtype != DType::F64 && dtype != graph_.at(root).type.dtype)
      return std::nullopt;
    if (const auto* reduce = std::get_if<Reduce>(&primitive.operation)) axes.insert(reduce->axes);
  }
  if (axes.empty()) return offer;
  if (axes.size() > 1) return std::nullopt;
  Dim length = 1;
  for (const int axis : *axes.begin()) {
    offer.parameters.emplace_back(axis);
    length = length * graph_.at(root).type.shape[axis];
  }
  const auto averages = [&](ValueId factor) {
    return length.is_constant() &&
           is_near(number_in(factor).value_or(0) * static_cast<double>(length.constant()), 1);
  };
  if (form.kind == "normalize" && !(averages(factor_) && averages(second_factor_)))
    return std::nullopt;
  return offer;
}

std::optional<Offer> CompositeFinder::find(ValueId root) {
  const Primitive& primitive = graph_.at(root);
  if (primitive.op() != Op::Binary && primitive.op() != Op::Select) return std::nullopt;
  std::set<ValueId> candidates = {root};
  for (int depth = 0; depth < kDeepestArgument; ++depth) {
    for (const ValueId id : std::set(candidates)) {
      const Primitive& part = graph_.at(id);
      if (is_elementwise(part.op())) candidates.insert(part.operands.begin(), part.operands.end());
    }
  }
  for (const ValueId candidate : candidates) {
    if (candidate == root || graph_.at(candidate).type != primitive.type) continue;
    x_ = candidate;
    for (const Form& form : forms_)
      if (form.pattern(root)) return enclose(root, form);
  }
  return std::nullopt;
}

}  // namespace onnxc::opt
