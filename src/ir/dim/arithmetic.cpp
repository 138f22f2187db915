// Brings each operation on dimensions to the normal form.
#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "base/support/checked.h"
#include "ir/dim/node.h"

namespace onnxc::inline ir {
namespace {

using Op = DimParts::Op;
using dims::expand;
using dims::is_wild;
using dims::Monomial;
using dims::Polynomial;
using dims::to_dim;

constexpr size_t kMaxMembers = 8;
constexpr size_t kHighestModestDegree = 3;
constexpr int64_t kLargestModestCoefficient = 1 << 24;
// Nested divisions merge only up to this, so that the merged dividend cannot overflow.
constexpr int64_t kLargestMergedDivisor = int64_t{1} << 32;

bool has_op(Dim dim, Op op) { return !dim.is_constant() && dim.node()->op == op; }

Dim intern_sorted(Op op, std::vector<Dim> operands, bool opaque = false) {
  std::ranges::sort(operands, dims::comes_before);
  return operands.size() == 1 ? operands[0] : dims::intern(op, std::move(operands), opaque);
}

Dim opaque(Op op, Dim a, Dim b) { return intern_sorted(op, {a, b}, true); }

bool has_opposed_terms(const Polynomial& sum) {
  const auto has_sign = [&](bool positive) {
    return std::ranges::any_of(sum, [&](const Monomial& term) {
      return !term.atoms.empty() && (term.coefficient > 0) == positive;
    });
  };
  return has_sign(true) && has_sign(false);
}

bool is_modest(const Polynomial& polynomial) {
  return std::ranges::all_of(polynomial, [](const Monomial& term) {
    return term.atoms.size() <= kHighestModestDegree &&
           std::abs(term.coefficient) <= kLargestModestCoefficient;
  });
}

// The product multiplied out, unless its terms might then saturate where it would not: (v - w) * n
// and (n % 7) * (n % 7) are much smaller than their terms.
std::optional<Polynomial> multiply_out(Dim a, Dim b) {
  const Polynomial left = expand(a);
  const Polynomial right = expand(b);
  std::optional<Polynomial> result = dims::multiply(left, right);
  if (!result || a == -1 || b == -1 || (left.size() == 1 && right.size() == 1)) return result;
  if (is_wild(a) || is_wild(b)) return std::nullopt;
  const bool cancels = has_opposed_terms(left) || has_opposed_terms(right);
  return !cancels || is_modest(*result) ? result : std::nullopt;
}

int64_t common_factor(const Polynomial& polynomial, int64_t start) {
  for (const Monomial& term : polynomial) start = std::gcd(start, term.coefficient);
  return start;
}

// (p / d + k) / c = (p + d * k) / (d * c)
std::optional<Dim> merge_divisions(Dim variable, int64_t offset, int64_t divisor) {
  if (!has_op(variable, Op::FloorDivide)) return std::nullopt;
  const Dim dividend = variable.node()->operands[0];
  const Dim inner = variable.node()->operands[1];
  if (!inner.is_constant() || inner.constant() < 1 || is_wild(dividend) ||
      inner.constant() > kLargestMergedDivisor / divisor)
    return std::nullopt;
  return (dividend + inner * offset) / (inner * divisor);
}

// (c * a + r) / c = a + r / c, with r and c in lowest terms and the constant of r in [0, c).
Dim divide_by_positive(Dim dividend, int64_t divisor) {
  Polynomial whole;
  Polynomial rest;
  int64_t constant = 0;
  for (Monomial& term : expand(dividend)) {
    if (term.atoms.empty()) {
      constant = term.coefficient;
    } else if (term.coefficient % divisor == 0) {
      whole.push_back({term.coefficient / divisor, std::move(term.atoms)});
    } else {
      rest.push_back(std::move(term));
    }
  }
  const Dim quotient = to_dim(whole) + floor_divide(constant, divisor);
  if (rest.empty()) return quotient;

  const int64_t factor = common_factor(rest, divisor);
  for (Monomial& term : rest) term.coefficient /= factor;
  const Dim variable = to_dim(rest);
  const int64_t offset = (Dim(constant) % divisor).constant() / factor;
  divisor /= factor;
  if (const auto merged = merge_divisions(variable, offset, divisor)) return quotient + *merged;
  const Dim reduced = variable + offset;
  if (reduced.is_constant()) return quotient + reduced / divisor;
  return quotient + dims::intern(Op::FloorDivide, {reduced, divisor});
}

Dim divide_by_constant(Dim dividend, int64_t divisor) {
  if (divisor >= -1 && divisor <= 1) return dividend * divisor;
  if (!is_wild(dividend) && !is_wild(divisor))
    return divisor > 0 ? divide_by_positive(dividend, divisor) : -dividend / -divisor;
  const auto exact = dims::divide_exactly(expand(dividend), expand(divisor));
  return exact ? to_dim(*exact) : dims::intern(Op::FloorDivide, {dividend, divisor});
}

// a * p / (c * p) = a / c
Dim divide_by_variable(Dim dividend, Dim divisor) {
  Polynomial primitive = expand(divisor);
  const int64_t factor = common_factor(primitive, 0);
  for (Monomial& term : primitive) term.coefficient /= factor;
  const auto exact = dims::divide_exactly(expand(dividend), primitive);
  return exact ? to_dim(*exact) / factor : dims::intern(Op::FloorDivide, {dividend, divisor});
}

std::vector<Dim> members_of(Op op, Dim dim) {
  return has_op(dim, op) ? dim.node()->operands : std::vector<Dim>{dim};
}

// The flat set of the members of both, less those that another member `covers`.
template <class Covers>
Dim unite(Op op, Dim a, Dim b, const Covers& covers) {
  if (covers(a, b)) return a;
  if (covers(b, a)) return b;
  std::vector<Dim> members = members_of(op, a);
  for (const Dim added : members_of(op, b)) {
    if (std::ranges::any_of(members, [&](Dim kept) { return covers(kept, added); })) continue;
    std::erase_if(members, [&](Dim kept) { return covers(added, kept); });
    members.push_back(added);
  }
  if (members.size() > kMaxMembers) members = {a, b};
  return intern_sorted(op, std::move(members));
}

template <class Size>
Size operate(Op op, Size a, Size b) {
  switch (op) {
    case Op::Add:
      return a + b;
    case Op::Multiply:
      return a * b;
    case Op::FloorDivide:
      return a / b;
    case Op::Min:
      return min(a, b);
    case Op::Max:
      return max(a, b);
    case Op::Broadcast:
      return broadcast(a, b);
    case Op::Constant:
    case Op::Symbol:
      break;
  }
  ONNXC_UNREACHABLE();
}

}  // namespace

TrackedSize dims::compute(Op op, TrackedSize a, TrackedSize b) { return operate(op, a, b); }

Dim operator+(Dim a, Dim b) {
  if (a.is_constant() && b.is_constant()) return saturating_add(a.constant(), b.constant());
  if (a == 0 || b == 0) return a == 0 ? b : a;
  const auto sum = dims::add_multiple(expand(a), 1, expand(b));
  return sum ? to_dim(*sum) : opaque(Op::Add, a, b);
}

Dim operator-(Dim a, Dim b) {
  if (a == b) return 0;
  // The smallest integer has no negative.
  if (b == std::numeric_limits<int64_t>::min()) return (a + 1) - (b + 1);
  return a + -b;
}

Dim operator-(Dim a) { return a * -1; }

Dim operator*(Dim a, Dim b) {
  if (a.is_constant() && b.is_constant()) return saturating_multiply(a.constant(), b.constant());
  if (a == 0 || b == 0) return 0;
  if (a == 1 || b == 1) return a == 1 ? b : a;
  const auto result = multiply_out(a, b);
  return result ? to_dim(*result) : opaque(Op::Multiply, a, b);
}

Dim operator/(Dim a, Dim b) {
  if (!b.is_constant()) return divide_by_variable(a, b);
  if (!a.is_constant()) return divide_by_constant(a, b.constant());
  return floor_divide(a.constant(), b.constant());
}

Dim operator%(Dim a, Dim b) {
  if (b == 1 || b == -1) return 0;
  if (!a.is_constant() || !b.is_constant() || b == 0) return a - b * (a / b);
  const int64_t rest = a.constant() % b.constant();
  return rest != 0 && (rest < 0) != (b.constant() < 0) ? rest + b.constant() : rest;
}

Dim ceil_divide(Dim a, Dim b) {
  if (a.is_constant() && b.is_constant()) return a / b + (b != 0 && a % b != 0 ? 1 : 0);
  if (b.is_constant() && b.constant() > 0 && !is_wild(a) && !is_wild(b)) return (a + b - 1) / b;
  return -(-a / b);
}

Dim min(Dim a, Dim b) { return unite(Op::Min, a, b, dims::provably_at_most); }

Dim max(Dim a, Dim b) {
  return unite(Op::Max, a, b, [](Dim x, Dim y) { return dims::provably_at_most(y, x); });
}

Dim broadcast(Dim a, Dim b) {
  if (a == 1 || b == 1) return a == 1 ? b : a;
  if (a.is_constant() || b.is_constant()) return a.is_constant() ? a : b;
  return unite(Op::Broadcast, a, b,
               [](Dim x, Dim y) { return x == y || x.range().min > 1 || x.range().max < 1; });
}

Dim product(std::span<const Dim> dims) {
  Dim result = 1;
  for (const Dim dim : dims) result = result * dim;
  return result;
}

Dim combine(Op op, Dim a, Dim b) { return operate(op, a, b); }

}  // namespace onnxc::inline ir
