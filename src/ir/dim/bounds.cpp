#include <algorithm>
#include <initializer_list>

#include "base/support/checked.h"
#include "ir/dim/node.h"

namespace onnxc::inline ir::dims {
namespace {

using Op = DimParts::Op;

// How many atoms one question may look into.
constexpr int kMaxOpenings = 8;

Range hull(Range a, Range b) { return {std::min(a.min, b.min), std::max(a.max, b.max)}; }

// For an operation that is monotonic in each operand.
Range corners(Op op, Range a, Range b) {
  const auto [min, max] = std::minmax({compute(op, a.min, b.min), compute(op, a.min, b.max),
                                       compute(op, a.max, b.min), compute(op, a.max, b.max)});
  return {min, max};
}

Range quotient_interval(Range a, Range b) {
  Range result = corners(Op::FloorDivide, a, b);
  for (const int64_t divisor : {-1, 0, 1}) {
    if (b.min <= divisor && divisor <= b.max)
      result = hull(result, corners(Op::FloorDivide, a, {divisor, divisor}));
  }
  return result;
}

Range interval(Op op, Range a, Range b) {
  if (op == Op::Broadcast) return hull(a, b);
  return op == Op::FloorDivide ? quotient_interval(a, b) : corners(op, a, b);
}

Range interval(const Polynomial& polynomial) {
  Range sum = {0, 0};
  for (const Monomial& term : polynomial) {
    Range product = {term.coefficient, term.coefficient};
    for (const DimNode* atom : term.atoms) product = interval(Op::Multiply, product, atom->range);
    sum = interval(Op::Add, sum, product);
  }
  return sum;
}

// The two disagree only where every run overflows, and then the plain interval is the true one.
Range narrowed(Range plain, Range refined) {
  const Range both = {std::max(plain.min, refined.min), std::min(plain.max, refined.max)};
  return both.min <= both.max ? both : plain;
}

bool can_open(const Monomial& term) {
  if (term.atoms.size() != 1) return false;
  const DimNode& atom = *term.atoms[0];
  if (atom.op != Op::FloorDivide)
    return atom.op == Op::Min || atom.op == Op::Max || atom.op == Op::Broadcast;
  const Dim divisor = atom.operands[1];
  return divisor.is_constant() && divisor.constant() > 0 && !is_wild(divisor) &&
         !is_wild(atom.operands[0]);
}

// Bounds a sum that is not wild by putting, for its newest atom, what that atom is made of.
class SumBounder {
 public:
  Range bound(Polynomial sum) {
    const Range plain = interval(sum);
    const auto variables =
        std::ranges::count_if(sum, [](const Monomial& term) { return !term.atoms.empty(); });
    const auto age = [](const Monomial& term) { return can_open(term) ? term.atoms[0]->id : -1; };
    const auto newest = std::ranges::max_element(
        sum, [&](const Monomial& a, const Monomial& b) { return age(a) < age(b); });
    if (variables < 2 || !can_open(*newest) || openings_ == kMaxOpenings) return plain;
    ++openings_;
    const int64_t factor = newest->coefficient;
    const DimNode& atom = *newest->atoms[0];
    sum.erase(newest);
    return narrowed(plain, atom.op == Op::FloorDivide ? with_quotient(sum, factor, atom)
                                                      : with_member(sum, factor, atom));
  }

 private:
  // rest + factor * dim
  Range with_multiple(const Polynomial& rest, int64_t factor, Dim dim) {
    auto sum = is_wild(dim) ? std::nullopt : add_multiple(rest, factor, expand(dim));
    if (sum) return bound(std::move(*sum));
    return interval(Op::Add, interval(rest), interval(Op::Multiply, {factor, factor}, dim.range()));
  }

  // The atom equals one of its members.
  Range with_member(const Polynomial& rest, int64_t factor, const DimNode& atom) {
    Op op = atom.op;
    if (factor < 0 && op != Op::Broadcast) op = op == Op::Min ? Op::Max : Op::Min;
    Range result = with_multiple(rest, factor, atom.operands[0]);
    for (size_t i = 1; i < atom.operands.size(); ++i)
      result = interval(op, result, with_multiple(rest, factor, atom.operands[i]));
    return result;
  }

  // c * (rest + factor * (p / c)) = c * rest + factor * p - factor * r, with r in [0, c - 1].
  Range with_quotient(const Polynomial& rest, int64_t factor, const DimNode& atom) {
    const int64_t divisor = atom.operands[1].constant();
    const std::optional<Polynomial> scaled_rest = add_multiple({}, divisor, rest);
    if (!scaled_rest) return {};
    const Range scaled = interval(Op::Add, with_multiple(*scaled_rest, factor, atom.operands[0]),
                                  interval(Op::Multiply, {-factor, -factor}, {0, divisor - 1}));
    constexpr int64_t kMayHaveSaturated = int64_t{1} << 62;
    Range result;
    if (scaled.min > -kMayHaveSaturated) result.min = -floor_divide(-scaled.min, divisor);
    if (scaled.max < kMayHaveSaturated) result.max = floor_divide(scaled.max, divisor);
    return result;
  }

  int openings_ = 0;
};

}  // namespace

Range range_of(const DimNode& node) {
  const std::vector<Dim>& operands = node.operands;
  Range plain = operands[0].range();
  for (size_t i = 1; i < operands.size(); ++i)
    plain = interval(node.op, plain, operands[i].range());
  if (node.op != Op::Add || node.opaque || std::ranges::any_of(operands, is_wild)) return plain;
  return narrowed(plain, SumBounder().bound(expand(node)));
}

bool provably_at_most(Dim a, Dim b) {
  if (a == b || a.range().max <= b.range().min) return true;
  if (a.is_constant() || b.is_constant() || is_wild(a) || is_wild(b)) return false;
  std::optional<Polynomial> difference = add_multiple(expand(b), -1, expand(a));
  return difference && SumBounder().bound(std::move(*difference)).min >= 0;
}

}  // namespace onnxc::inline ir::dims
