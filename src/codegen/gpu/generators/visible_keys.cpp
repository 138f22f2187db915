#include "codegen/gpu/generators/visible_keys.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "codegen/loop/arithmetic.h"

namespace onnxc::codegen::gpu {
namespace {

using loop::Expr;

bool is_minus_infinity(const Term& term) {
  return term.kind == Term::Kind::Literal && is_float(term.dtype) &&
         term.literal.to_floats().front() == -std::numeric_limits<double>::infinity();
}

template <class Kind>
const Kind* computed_by(const Term& term) {
  return term.kind == Term::Kind::Compute ? std::get_if<Kind>(&term.operation) : nullptr;
}

}  // namespace

VisibleKeys::VisibleKeys(const Fusion& scores, TermId logits) : scores_(scores) {
  // A bad index is an error under a mask too.
  const auto gathers = [](const Term& term) { return !term.access.indexed.empty(); };
  if (std::ranges::any_of(scores.terms, gathers)) return;
  while (computed_by<Select>(scores.terms[logits]) != nullptr) {
    const std::vector<TermId>& from = scores.terms[logits].operands;
    const bool shows_first = is_minus_infinity(scores.terms[from[2]]);
    if (!shows_first && !is_minus_infinity(scores.terms[from[1]])) return;
    add_bounds(from[0], shows_first);
    logits = from[shows_first ? 1 : 2];
  }
}

void VisibleKeys::add_bounds(TermId condition, bool holds) {
  constexpr size_t kMostBounds = 8;
  const Term& term = scores_.terms[condition];
  const auto* unary = computed_by<Unary>(term);
  const auto* binary = computed_by<Binary>(term);
  const auto* compare = computed_by<Compare>(term);
  if (unary != nullptr && unary->op == UnaryOp::Not) return add_bounds(term.operands[0], !holds);
  if (binary != nullptr && binary->op == (holds ? BinaryOp::And : BinaryOp::Or)) {
    for (const TermId operand : term.operands)
      if (bounds_.size() < kMostBounds) add_bounds(operand, holds);
    return;
  }
  if (compare == nullptr ||
      (compare->op != CompareOp::Less && compare->op != CompareOp::LessOrEqual))
    return;
  const TermId low = term.operands[holds ? 0 : 1];
  const TermId high = term.operands[holds ? 1 : 0];
  const bool is_strict = (compare->op == CompareOp::Less) == holds;
  const auto is_bounded_by = [&](TermId position, TermId limit) {
    const Term& counter = scores_.terms[position];
    return counter.kind == Term::Kind::Position && counter.dtype == DType::I64 &&
           counter.access.strides.back() == 1 &&
           !changes_along(scores_, limit, static_cast<int>(scores_.extents.size()) - 1);
  };
  if (is_bounded_by(low, high)) bounds_.push_back({low, high, is_strict ? 0 : 1, true});
  if (is_bounded_by(high, low)) bounds_.push_back({high, low, is_strict ? 1 : 0, false});
}

KeyRange VisibleKeys::of_query(loop::Builder& b, Point& at_first_key) const {
  const Expr keys = b.index(scores_.extents.back());
  KeyRange range = {b.index(0), keys};
  for (const Bound& bound : bounds_) {
    // A limit may be any number, so it is brought near before anything is added to it.
    const Expr first = at_first_key.value(bound.position);
    const Expr limit = min(max(at_first_key.value(bound.limit), first - 1), first + keys);
    const Expr key = min(max(limit - first + bound.excess, 0), keys);
    if (bound.is_upper) {
      range.end = min(range.end, key);
    } else {
      range.begin = max(range.begin, key);
    }
  }
  return range;
}

}  // namespace onnxc::codegen::gpu
