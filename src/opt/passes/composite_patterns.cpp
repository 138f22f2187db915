// How the composites are spelled in a simplified graph. A new spelling is a pattern here.
#include <algorithm>
#include <map>
#include <numbers>
#include <optional>
#include <set>
#include <utility>

#include "opt/passes/composites.h"
#include "opt/passes/rules.h"

namespace onnxc::opt {
namespace {

using Operands = std::vector<Value>;  // In the order of ir/primitive.h. None if there is no match.

bool is_scalar(Value value) { return value.op() == Op::Constant && has_one_element(value); }
// Exporters write constants with the digits of an f32.
auto near(double number) { return m::all(is_scalar, m::number(number, 1e-6)); }

auto mean(Pattern auto x) {
  const auto scaled_sum = [](auto terms) {
    return [=](Value value) {
      Value sum;
      const auto reciprocal = [&](Value factor) {
        Dim count = 1;
        for (const int axis : sum.as<Reduce>()->axes) count = count * sum.operand(0).dim(axis);
        return count.is_constant() && near(1 / static_cast<double>(count.constant()))(factor);
      };
      return matches(value,
                     m::multiply(m::capture(sum, m::reduce(Combiner::Add, terms)), reciprocal));
    };
  };
  return m::either(scaled_sum(x), m::cast(m::of_type(DType::F64, scaled_sum(m::cast(x)))));
}

auto root_mean_square(const Value& x, Value& epsilon) {
  return m::unary(UnaryOp::Sqrt, m::add(mean(m::multiply(m::same(x), m::same(x))),
                                        m::capture(epsilon, is_scalar)));
}

Operands softmax(Value y) {
  Value x;
  Value e;
  const auto shifted = m::subtract(m::capture(x), m::reduce(Combiner::Max, m::same(x)));
  const auto terms = m::capture(e, m::unary(UnaryOp::Exp, shifted));
  const auto total = m::reduce(Combiner::Add, m::same(e));
  const auto ratio =
      m::either(m::multiply(terms, m::divide(near(1), total)), m::divide(terms, total));
  return matches(y, ratio) ? Operands{x} : Operands{};
}

Operands layer_norm(Value y) {
  Value x;
  Value centred;
  Value epsilon;
  Value scale;
  const auto difference = m::capture(centred, m::subtract(m::capture(x), mean(m::same(x))));
  const auto deviation = root_mean_square(centred, epsilon);
  if (matches(y, m::multiply(difference, m::divide(m::capture(scale, m::constant), deviation))))
    return {x, epsilon, scale};
  return matches(y, m::divide(difference, deviation)) ? Operands{x, epsilon} : Operands{};
}

Operands rms_norm(Value y) {
  Value x;
  Value epsilon;
  const auto norm = root_mean_square(x, epsilon);
  const auto ratio = m::either(m::multiply(m::capture(x), m::divide(near(1), norm)),
                               m::divide(m::capture(x), norm));
  return matches(y, ratio) ? Operands{x, epsilon} : Operands{};
}

Operands gelu(Value y) {
  Value x;
  const auto scaled = m::multiply(m::capture(x), near(1 / std::numbers::sqrt2));
  const auto step = m::add(m::unary(UnaryOp::Erf, scaled), near(1));
  const auto in_any_order = m::either(m::multiply(m::multiply(step, m::same(x)), near(0.5)),
                                      m::multiply(step, m::multiply(m::same(x), near(0.5))),
                                      m::multiply(m::multiply(step, near(0.5)), m::same(x)));
  return matches(y, in_any_order) ? Operands{x} : Operands{};
}

Operands swish(Value y) {
  Value x;
  const auto gated = m::multiply(m::capture(x), m::unary(UnaryOp::Sigmoid, m::same(x)));
  return matches(y, gated) ? Operands{x} : Operands{};
}

Operands hard_swish(Value y) {
  Value x;
  const auto line = m::add(m::multiply(m::same(x), near(1.0 / 6)), near(0.5));
  const auto gated = m::multiply(m::capture(x), m::min(m::max(line, near(0)), near(1)));
  return matches(y, gated) ? Operands{x} : Operands{};
}

Operands leaky_relu(Value y) {
  Value x;
  Value slope;
  const auto leak = m::multiply(m::same(x), m::capture(slope, is_scalar));
  const auto choice = m::op(Op::Select, m::less(m::capture(x), near(0)), leak, m::same(x));
  return matches(y, choice) ? Operands{x, slope} : Operands{};
}

// The first that matches wins: a layer norm is also an RMS norm of the centred values.
constexpr std::pair<CompositeKind, Operands (*)(Value)> kPatterns[] = {
    {CompositeKind::Softmax, softmax},      {CompositeKind::LayerNorm, layer_norm},
    {CompositeKind::RmsNorm, rms_norm},     {CompositeKind::Gelu, gelu},
    {CompositeKind::Swish, swish},          {CompositeKind::HardSwish, hard_swish},
    {CompositeKind::LeakyRelu, leaky_relu},
};

std::vector<ValueId> ids_of(const std::vector<Value>& values) {
  std::vector<ValueId> ids;
  for (const Value value : values) ids.push_back(value.id());
  return ids;
}

// The composite of the table that gives `y`, if nothing else uses what lies between x and y.
std::optional<InlinedComposite> function_at(Value y, const RewriteContext& context) {
  for (const auto& [kind, pattern] : kPatterns) {
    const Operands operands = pattern(y);
    if (operands.empty() || operands.front().type() != y.type()) continue;
    const auto is_given = [&](Value value) { return value == operands[0] || value.is_constant(); };
    const Cone cone = cone_under(y, context, [&](Value value) {
      return !is_given(value) && value.primitive().region == y.primitive().region;
    });
    InlinedComposite found = {kind, y.id(), {}, ids_of(operands), {y.id()}};
    std::set<Axes> axes;
    for (const Value part : cone.members) {
      found.parts.insert(found.parts.begin(), part.id());
      if (const auto* reduce = part.as<Reduce>()) axes.insert(found.axes = reduce->axes);
    }
    if (axes.size() <= 1 && std::ranges::all_of(cone.sources, is_given)) return found;
  }
  return std::nullopt;
}

// Neither keys nor values are constant, which tells an attention from two layers around a norm.
bool multiplies_activations(Value value) {
  return value.op() == Op::MatMul && !value.operand(1).is_constant();
}

// What the weights of `y` are made of, by work along their rows, back to the matmul that gives the
// scores. That comes last. Of several it is the latest, and the others count as biases.
std::vector<Value> back_to_scores(Value y, const Axes& row, const RewriteContext& context) {
  const Value left = y.operand(0);
  // A dot product of narrow numbers has its depth padded to whole words.
  const Value weights = left.op() == Op::Pad ? left.operand(0) : left;
  std::map<ValueId, bool> is_reduced = {{left.id(), false}};  // On some way to the weights.
  bool has_scores = false;
  const Cone cone = cone_under(y, context, [&](Value value) {
    if (has_scores || !is_reduced.contains(value.id()) || value == y.operand(1) ||
        value.primitive().region != y.primitive().region || value.is_constant())
      return false;
    const bool reduced = is_reduced[value.id()];
    if (multiplies_activations(value))
      return has_scores = reduced && value.shape() == weights.shape();
    const bool reduces = value.op() == Op::Reduce && value.as<Reduce>()->axes == row;
    const bool pads = value == left && left != weights;
    if (!reduces && !pads && !is_elementwise(value.op())) return false;
    for (const ValueId operand : value.primitive().operands)
      is_reduced[operand] |= reduced || reduces;
    return true;
  });
  return has_scores ? cone.members : std::vector<Value>();
}

// Only what depends on the scores goes into the body. A mask is computed outside.
std::optional<InlinedComposite> attention_at(Value y, const RewriteContext& context) {
  const Axes row = {y.rank() - 1};
  const std::vector<Value> candidates = back_to_scores(y, row, context);
  if (candidates.empty()) return std::nullopt;
  const Value scores = candidates.back();
  std::set<ValueId> parts = {scores.id()};
  const auto is_part = [&](Value value) { return parts.contains(value.id()); };
  std::set<ValueId> others;
  for (auto next = candidates.rbegin(); next != candidates.rend(); ++next) {
    if (std::ranges::none_of(next->operands(), is_part)) continue;
    parts.insert(next->id());
    for (const Value operand : next->operands())
      if (!is_part(operand) && !operand.is_constant()) others.insert(operand.id());
  }
  parts.insert(y.id());
  std::vector<ValueId> operands = ids_of({scores.operand(0), scores.operand(1), y.operand(1)});
  operands.insert(operands.end(), others.begin(), others.end());
  return {{CompositeKind::Attention, y.id(), row, operands, {parts.begin(), parts.end()}}};
}

}  // namespace

std::vector<InlinedComposite> find_composites(Graph& graph,
                                              const std::vector<std::vector<ValueId>>& order) {
  const RewriteContext context(graph, count_uses(graph, order));
  std::vector<InlinedComposite> composites;
  const auto find_all = [&](Pattern auto may_end_one, auto composite_at) {
    std::vector<bool> is_part(graph.size());
    for (ValueId id = graph.size(); id-- > 0;) {
      const Value y = graph.value(id);
      if (is_part[id] || context.use_count(y) == 0 || y.is_constant() || !may_end_one(y)) continue;
      std::optional<InlinedComposite> found = composite_at(y, context);
      if (!found) continue;
      for (const ValueId part : found->parts) is_part[part] = true;
      composites.push_back(std::move(*found));
    }
  };
  find_all([](Value y) { return is_elementwise(y.op()) && is_float(y.dtype()); }, function_at);
  find_all(multiplies_activations, attention_at);
  return composites;
}

}  // namespace onnxc::opt
