// Pattern matching on the IR, in the manner of LLVM's PatternMatch.
//
//   Value x;
//   matches(value, m::multiply(m::capture(x), m::unary(UnaryOp::Sigmoid, m::same(x))))
//
// A pattern is any predicate on a Value. Operands are matched from left to right, and those of a
// commutative operation then the other way round. An operand that has matched is not tried again in
// another way. Captures mean nothing unless the whole pattern matches.
#pragma once

#include <cmath>
#include <concepts>
#include <optional>

#include "ir/builder.h"

namespace onnxc::opt {

template <class Predicate>
concept Pattern = std::predicate<const Predicate&, Value>;

bool matches(Value value, const Pattern auto& pattern) { return pattern(value); }

constexpr bool commutes(BinaryOp op) {
  using enum BinaryOp;
  return op == Add || op == Multiply || op == Min || op == Max || op == And || op == Or ||
         op == Xor;
}

namespace m {

inline bool any(Value) { return true; }
inline bool constant(Value value) { return value.is_constant(); }

auto all(Pattern auto... each) {
  return [=](Value value) { return (each(value) && ...); };
}
auto either(Pattern auto... each) {
  return [=](Value value) { return (each(value) || ...); };
}

// Stores the value in `captured`, and goes on with the patterns, if any.
auto capture(Value& captured, Pattern auto... each) {
  return [&captured, rest = all(each...)](Value value) { return rest(captured = value); };
}
// What `earlier` holds by the time that the match gets here.
inline auto same(const Value& earlier) {
  return [&earlier](Value value) { return value == earlier; };
}

auto of_type(DType dtype, Pattern auto... each) {
  return all([=](Value value) { return value.dtype() == dtype; }, each...);
}

// ---- Constants whose elements are all one number, and views of those

inline auto number(double wanted, double relative_tolerance = 0) {
  return [=](Value value) {
    const double found = uniform_number(value).value_or(NAN);
    return found == wanted || std::abs(found - wanted) < relative_tolerance * std::abs(wanted);
  };
}
inline auto any_number(double& captured) {
  return [&captured](Value value) {
    const std::optional<double> found = uniform_number(value);
    captured = found.value_or(captured);
    return found.has_value();
  };
}

// ---- Primitives

// With patterns for as many of its first operands as are given.
auto op(Op wanted, Pattern auto... operands) {
  return [=](Value value) {
    [[maybe_unused]] int next = 0;
    return value.op() == wanted && (operands(value.operand(next++)) && ...);
  };
}

auto unary(UnaryOp wanted, Pattern auto x) {
  return all(op(Op::Unary, x), [=](Value value) { return value.as<Unary>()->op == wanted; });
}
auto reduce(Combiner wanted, Pattern auto x) {
  return all(op(Op::Reduce, x),
             [=](Value value) { return value.as<Reduce>()->combiner == wanted; });
}
auto binary(BinaryOp wanted, Pattern auto a, Pattern auto b) {
  return [=](Value value) {
    const auto* binary = value.as<Binary>();
    if (binary == nullptr || binary->op != wanted) return false;
    return (a(value.operand(0)) && b(value.operand(1))) ||
           (commutes(wanted) && a(value.operand(1)) && b(value.operand(0)));
  };
}
auto less(Pattern auto a, Pattern auto b) {
  return all(op(Op::Compare, a, b),
             [](Value value) { return value.as<Compare>()->op == CompareOp::Less; });
}

auto add(Pattern auto a, Pattern auto b) { return binary(BinaryOp::Add, a, b); }
auto subtract(Pattern auto a, Pattern auto b) { return binary(BinaryOp::Subtract, a, b); }
auto multiply(Pattern auto a, Pattern auto b) { return binary(BinaryOp::Multiply, a, b); }
auto divide(Pattern auto a, Pattern auto b) { return binary(BinaryOp::Divide, a, b); }
auto min(Pattern auto a, Pattern auto b) { return binary(BinaryOp::Min, a, b); }
auto max(Pattern auto a, Pattern auto b) { return binary(BinaryOp::Max, a, b); }
auto cast(Pattern auto x) { return op(Op::Cast, x); }

}  // namespace m
}  // namespace onnxc::opt
