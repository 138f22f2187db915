// Conditions on dimensions, and the equalities that follow from them.
#include <limits>

#include "ir/dim/node.h"

namespace onnxc::inline ir {
namespace {

// 1 where the condition holds, else 0.
Dim indicator(const Condition& condition) { return min(max(condition.expression + 1, 0), 1); }

// Wherever the atom has a value, the other side must have one too, and be no harder to reason on.
bool can_replace(Dim atom, Dim other) {
  return dims::is_atom(atom) && other.newest_symbol() <= atom.newest_symbol() &&
         (dims::is_wild(atom) || !dims::is_wild(other)) && !mentions(other, atom);
}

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

Condition divides(Dim divisor, Dim dim) { return {equal(dim % divisor, 0).expression}; }

Condition operator&&(const Condition& a, const Condition& b) {
  Condition both = a;
  if (!b.proved()) both.expression = a.proved() ? b.expression : min(a.expression, b.expression);
  both.equalities.insert(both.equalities.end(), b.equalities.begin(), b.equalities.end());
  return both;
}

Condition operator||(const Condition& a, const Condition& b) {
  if (a.proved() || b.disproved() || a.expression == b.expression) return a;
  if (b.proved() || a.disproved()) return b;
  return {max(a.expression, b.expression)};
}

Condition operator!(const Condition& a) {
  // Negating term by term could change the sign of a sum that saturates.
  return {-(dims::is_wild(a.expression) ? min(max(a.expression, -1), 0) : a.expression) - 1};
}

Dim choose(const Condition& condition, Dim if_true, Dim if_false) {
  if (condition.proved() || if_true == if_false) return if_true;
  if (condition.disproved()) return if_false;
  const Dim step = if_true - if_false;
  if (step.is_constant() && !dims::is_wild(step)) return if_false + indicator(condition) * step;
  // One of the products is zero, so this cannot saturate, and its sign is known if theirs are.
  return indicator(condition) * if_true + indicator(!condition) * if_false;
}

namespace dims {

Dim Equalities::resolve(Dim dim) const {
  if (dim.is_constant() || replacements_.empty()) return dim;
  const auto known = [this](Dim part) -> std::optional<Dim> {
    for (const auto* map : {&replacements_, &std::as_const(resolved_)}) {
      if (const auto entry = map->find(part); entry != map->end()) return entry->second;
    }
    return std::nullopt;
  };
  if (const std::optional<Dim> answer = known(dim)) return *answer;
  return resolved_[dim] = substitute(dim, known);
}

Equalities Equalities::inherited() const {
  Equalities copy;
  copy.replacements_ = replacements_;
  return copy;
}

void Equalities::merge(Dim a, Dim b) {
  Dim atom = resolve(a);
  Dim other = resolve(b);
  if (comes_before(atom, other)) std::swap(atom, other);  // Of two atoms, the older one stays.
  if (!can_replace(atom, other)) std::swap(atom, other);
  if (!can_replace(atom, other)) return;
  const auto replace = [&](Dim part) { return part == atom ? std::optional(other) : std::nullopt; };
  for (auto& [replaced, replacement] : replacements_) {
    if (mentions(replacement, atom)) replacement = substitute(replacement, replace);
  }
  replacements_[atom] = other;
  resolved_ = decltype(resolved_)();  // `clear` would keep, and go through, all of the buckets.
}

}  // namespace dims

}  // namespace onnxc::inline ir
