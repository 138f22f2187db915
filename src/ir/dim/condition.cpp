#include <limits>

#include "ir/dim/node.h"

namespace onnxc::inline ir {
namespace {

// 1 where the condition holds, else 0.
Dim indicator(const Condition& condition) { return min(max(condition.slack + 1, 0), 1); }

}  // namespace

Condition at_least(Dim a, Dim b) {
  if (a.range().min >= b.range().max) return {0};
  if (a.range().max < b.range().min) return {-1};
  // Their difference would saturate, to -1, where both are the smallest integer.
  if (a == std::numeric_limits<int64_t>::min()) return !at_least(b, a + 1);
  return {a - b};
}

Condition at_most(Dim a, Dim b) { return at_least(b, a); }

Condition equal(Dim a, Dim b) {
  if (a == b) return {0};
  Condition both = at_least(a, b) && at_most(a, b);
  if (!both.disproved()) both.equalities = {{a, b}};
  return both;
}

Condition divides(Dim divisor, Dim dim) { return {equal(dim % divisor, 0).slack}; }

Condition operator&&(const Condition& a, const Condition& b) {
  Condition both = a;
  if (!b.proved()) both.slack = a.proved() ? b.slack : min(a.slack, b.slack);
  both.equalities.insert(both.equalities.end(), b.equalities.begin(), b.equalities.end());
  return both;
}

Condition operator||(const Condition& a, const Condition& b) {
  if (a.proved() || b.disproved() || a.slack == b.slack) return a;
  if (b.proved() || a.disproved()) return b;
  return {max(a.slack, b.slack)};
}

Condition operator!(const Condition& a) {
  // Negating term by term could change the sign of a sum that saturates.
  return {-(dims::is_wild(a.slack) ? min(max(a.slack, -1), 0) : a.slack) - 1};
}

Dim choose(const Condition& condition, Dim if_true, Dim if_false) {
  if (condition.proved() || if_true == if_false) return if_true;
  if (condition.disproved()) return if_false;
  const Dim step = if_true - if_false;
  if (step.is_constant() && !dims::is_wild(step)) return if_false + indicator(condition) * step;
  // One of the products is zero, so this cannot saturate, and its sign is known if theirs are.
  return indicator(condition) * if_true + indicator(!condition) * if_false;
}

}  // namespace onnxc::inline ir
