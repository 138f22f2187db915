#include "codegen/fusion/requantise.h"

#include <algorithm>
#include <cmath>

#include "codegen/loop/arithmetic.h"

namespace onnxc::codegen {
namespace {

using loop::Expr;

constexpr double kSteps = 255;
constexpr double kLargestFactor = 0x1p60;  // Of folded scales, and of their reciprocal.

// A term that has a literal as its second operand.
struct WithNumber {
  TermId operand;
  double number;
};

// The byte that is `steps`, rounded, plus the zero point, and saturated.
struct Quantisation {
  TermId steps;
  double zero_point;
  double least;  // Of its type.
};

class Shortcuts {
 public:
  explicit Shortcuts(const TermValues& terms)
      : terms_(terms), follows_sums_(std::ranges::any_of(terms.fusion.terms, [](const Term& term) {
          return term.kind == Term::Kind::Anchor && term.dtype == DType::I32;
        })) {}

  std::optional<Expr> emit(TermId id) const {
    if (const auto quantisation = as_quantisation(id)) return to_bytes(*quantisation);
    if (!follows_sums_ || !is_binary(id, BinaryOp::Add)) return std::nullopt;
    for (const int side : {0, 1}) {
      const TermId product = operand(id, side);
      if (!is_binary(product, BinaryOp::Multiply)) continue;
      const Expr a = terms_.value(operand(product, 0));
      const Expr b = terms_.value(operand(product, 1));
      return multiply_add(a, b, terms_.value(operand(id, 1 - side)));
    }
    return std::nullopt;
  }

 private:
  const Term& at(TermId id) const { return terms_.fusion.terms[id]; }
  TermId operand(TermId id, int index) const { return at(id).operands[index]; }

  template <class Kind>
  const Kind* as(TermId id) const {
    const bool is_open = at(id).kind == Term::Kind::Compute && !terms_.known[id];
    return is_open ? std::get_if<Kind>(&at(id).operation) : nullptr;
  }
  bool is_binary(TermId id, BinaryOp op) const {
    return as<Binary>(id) != nullptr && as<Binary>(id)->op == op && at(id).dtype == DType::F32;
  }
  bool is_round(TermId id) const {
    return as<Unary>(id) != nullptr && as<Unary>(id)->op == UnaryOp::Round;
  }

  std::optional<WithNumber> with_number(TermId id, BinaryOp op) const {
    if (!is_binary(id, op) || at(operand(id, 1)).kind != Term::Kind::Literal) return std::nullopt;
    return WithNumber{operand(id, 0), at(operand(id, 1)).literal.to_floats().front()};
  }

  // The simplifier writes x - z as it finds it, or as x + -z.
  WithNumber less_offset(TermId id) const {
    if (const auto sum = with_number(id, BinaryOp::Add)) return *sum;
    const auto difference = with_number(id, BinaryOp::Subtract);
    return difference ? WithNumber{difference->operand, -difference->number} : WithNumber{id, 0};
  }

  bool is_whole(TermId id) const {
    const Term& term = at(id);
    if (term.kind != Term::Kind::Compute) return false;
    if (const auto* unary = std::get_if<Unary>(&term.operation)) return unary->op == UnaryOp::Round;
    if (std::holds_alternative<Cast>(term.operation)) return is_integer(at(operand(id, 0)).dtype);
    return false;
  }

  std::optional<Quantisation> as_quantisation(TermId id) const {
    if (as<Cast>(id) == nullptr || (at(id).dtype != DType::U8 && at(id).dtype != DType::I8))
      return std::nullopt;
    const double least = at(id).dtype == DType::U8 ? 0 : -128;
    const auto upper = with_number(operand(id, 0), BinaryOp::Min);
    const auto lower = upper ? with_number(upper->operand, BinaryOp::Max) : std::nullopt;
    if (!lower || lower->number != least || upper->number != least + kSteps) return std::nullopt;
    const TermId whole = lower->operand;
    const auto [rounded, zero_point] = less_offset(whole);
    if (is_round(rounded) && zero_point == std::clamp(std::floor(zero_point), least, upper->number))
      return without_idle_bounds({operand(rounded, 0), zero_point, least});
    // With a zero point that only a run knows, the sum is whole already.
    if (is_binary(whole, BinaryOp::Add) && is_whole(operand(whole, 0)) &&
        is_whole(operand(whole, 1)))
      return Quantisation{whole, 0, least};
    return std::nullopt;
  }

  // Saturation does the work of most ReLUs.
  Quantisation without_idle_bounds(Quantisation q) const {
    const auto lower = with_number(q.steps, BinaryOp::Max);
    if (lower && lower->number + q.zero_point <= q.least) q.steps = lower->operand;
    return q;
  }

  // A cast makes 0 of NaN. The callers make the least byte of it.
  Expr steps_of(const Quantisation& q) const {
    const Expr steps = follows_sums_ ? scaled(q.steps, 1, q) : terms_.value(q.steps);
    if (q.least == 0) return steps;
    return select(is_not_equal(steps, steps), like(steps, -q.zero_point), steps);
  }

  Expr to_bytes(const Quantisation& q) const {
    const Expr bytes = round_to_bytes(steps_of(q), static_cast<int>(q.zero_point - q.least));
    return q.least == 0 ? bytes : bytes ^ 0x80;
  }

  // The term's operand and factor, if that factor and `outer` can be one.
  std::optional<WithNumber> as_multiple(TermId id, double outer) const {
    std::optional<WithNumber> multiple = with_number(id, BinaryOp::Divide);
    if (multiple) {
      multiple->number = outer / multiple->number;
    } else if (multiple = with_number(id, BinaryOp::Multiply); multiple) {
      multiple->number *= outer;
    }
    const bool is_moderate =
        multiple && multiple->number < kLargestFactor && multiple->number * kLargestFactor > 1;
    return is_moderate ? multiple : std::nullopt;
  }

  // The term times a positive factor, on its way into `q`.
  Expr scaled(TermId id, double factor, const Quantisation& q) const {
    if (const auto multiple = as_multiple(id, factor))
      return scaled(multiple->operand, multiple->number, q);
    if (const auto lower = with_number(id, BinaryOp::Max);
        lower && (lower->number * factor) + q.zero_point <= q.least)
      return scaled(lower->operand, factor, q);
    if (is_binary(id, BinaryOp::Add)) {
      const auto a = as_multiple(operand(id, 0), factor);
      const auto b = as_multiple(operand(id, 1), factor);
      if (a && b) {
        const Expr x = adjusted(a->operand);
        return multiply_add(x, like(x, a->number), adjusted(b->operand) * b->number);
      }
    }
    return factor == 1 ? adjusted(id) : adjusted(id) * factor;
  }

  // The term's value, but for the sign of a zero.
  Expr adjusted(TermId id) const {
    const auto [widened, offset] = less_offset(id);
    const auto q = as<Cast>(widened) != nullptr && at(widened).dtype == DType::F32
                       ? as_quantisation(operand(widened, 0))
                       : std::nullopt;
    if (!q || q->zero_point != -offset) return terms_.value(id);
    const Expr steps = steps_of(*q);
    const double least = q->least - q->zero_point;
    return apply(loop::Opcode::Round, min(max(least, steps), least + kSteps));
  }

  const TermValues& terms_;
  bool follows_sums_;
};

}  // namespace

std::optional<Expr> emit_shortcut(const TermValues& terms, TermId id) {
  if (terms.fusion.is_for_gpu || terms.fusion.terms[id].kind != Term::Kind::Compute)
    return std::nullopt;
  return Shortcuts(terms).emit(id);
}

}  // namespace onnxc::codegen
