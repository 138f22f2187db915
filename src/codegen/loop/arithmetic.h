// Expressions of the loop IR. Integers count as signed, and fold where they are constant.
#pragma once

#include <concepts>
#include <cstdint>
#include <span>

#include "codegen/loop/builder.h"
#include "runtime/format/kernel_abi.h"

namespace onnxc::codegen::loop {

// A constant of the same type as `other`.
inline Expr like(Expr other, std::integral auto value) {
  return is_float(other.scalar()) ? other.builder().number(other.type(), static_cast<double>(value))
                                  : other.builder().integer(other.type(), value);
}
inline Expr like(Expr other, double value) { return other.builder().number(other.type(), value); }

Expr apply(Opcode opcode, Expr x);
Expr apply(Opcode opcode, Expr a, Expr b);

template <class T>
concept Number = std::integral<T> || std::floating_point<T>;

#define ONNXC_LOOP_OPERATOR(name, opcode)                                  \
  inline Expr name(Expr a, Expr b) { return apply(Opcode::opcode, a, b); } \
  inline Expr name(Expr a, Number auto b) { return name(a, like(a, b)); }  \
  inline Expr name(Number auto a, Expr b) { return name(like(b, a), b); }
ONNXC_LOOP_OPERATOR(operator+, Add)
ONNXC_LOOP_OPERATOR(operator-, Subtract)
ONNXC_LOOP_OPERATOR(operator*, Multiply)
ONNXC_LOOP_OPERATOR(operator/, Divide)
ONNXC_LOOP_OPERATOR(operator&, And)
ONNXC_LOOP_OPERATOR(operator|, Or)
ONNXC_LOOP_OPERATOR(operator^, Xor)
ONNXC_LOOP_OPERATOR(operator<<, ShiftLeft)
ONNXC_LOOP_OPERATOR(operator>>, ShiftRight)
ONNXC_LOOP_OPERATOR(operator<, Less)
ONNXC_LOOP_OPERATOR(operator<=, LessOrEqual)
ONNXC_LOOP_OPERATOR(is_equal, Equal)
ONNXC_LOOP_OPERATOR(is_not_equal, NotEqual)
ONNXC_LOOP_OPERATOR(min, Min)
ONNXC_LOOP_OPERATOR(max, Max)
// For indices, which are never negative.
ONNXC_LOOP_OPERATOR(quotient, DivideUnsigned)
ONNXC_LOOP_OPERATOR(is_within, LessUnsigned)  // 0 <= a < b
#undef ONNXC_LOOP_OPERATOR

inline Expr operator-(Expr x) { return apply(Opcode::Negate, x); }
inline Expr operator~(Expr x) { return x ^ -1; }
inline Expr abs(Expr x) { return apply(Opcode::Abs, x); }
inline Expr remainder(Expr index, Expr divisor) {
  return index - quotient(index, divisor) * divisor;
}

Expr multiply_add(Expr a, Expr b, Expr addend);     // Floats round once.
Expr dot(Opcode opcode, Expr a, Expr b, Expr sum);  // A dot product, or MultiplyAdd.
Expr select(Expr condition, Expr if_true, Expr if_false);
Expr convert(Expr x, Scalar to, Opcode how = Opcode::Convert);
Expr as_index(Expr x);            // As an i64. If it is a sum, that must not have wrapped.
Expr bitcast(Expr x, Scalar to);  // With as many lanes as its bits fill.
// The nearest whole number to an f32 (halves go to even) plus a zero point from 0 to 255, saturated
// to a u8. NaN gives 0. It is quickest on four registers at once.
Expr round_to_bytes(Expr x, int zero_point);
Expr join(Expr low, Expr high);  // Two vectors of one type.
Expr splat(Expr x, int lanes);   // `x` itself if it has them.
Expr extract(Expr x, int lane);
Expr insert(Expr vector, int lane, Expr x);
// Combines the halves of the vector, until it has only `lanes`.
Expr fold_lanes(Expr vector, const std::function<Expr(Expr, Expr)>& combine, int lanes = 1);
// Every lane of each `group` neighbours, a power of two, takes the value of that `member`.
Expr splat_in_groups(Expr vector, int group, int member);
// The lanes with these numbers, among those of `a` followed by those of `b`. The numbers are i32,
// and come from sums, products, quotients and bit operations on lane numbers and constants alone.
Expr permute(Expr a, Expr b, Expr numbers);
// The f32 entries that the low bits of i32 numbers pick. It is quick if one register holds them
// all.
Expr look_up(std::span<const float, kTableLanes> table, Expr numbers);
// Lane j of vector i becomes lane i of vector j. There are as many vectors as lanes.
std::vector<Expr> transposed(std::vector<Expr> vectors);
Expr advance(Expr pointer, Expr count, int64_t bytes_each);  // By an i64 or an i32.
Expr advance(Expr pointer, int64_t bytes);
Expr call_import(runtime::Import function, Expr a, Expr b);  // In double, a lane at a time.

// Vector approximations of f32 functions, for every input: NaN, infinities and denormals too.
// In units in the last place, exp is within 1, expm1, log, sigmoid, sin and cos 3, log1p 5, and
// tanh and erf 6.
Expr exp(Expr x);
Expr expm1(Expr x);
Expr log(Expr x);
Expr log1p(Expr x);
Expr sigmoid(Expr x);  // Results under 2e-38 may be zero.
Expr tanh(Expr x);
Expr erf(Expr x);
Expr sin(Expr x);
Expr cos(Expr x);
// Within 3.6e-7, which is what the 6 units of erf come to. It is quicker where `look_up` is.
Expr one_plus_erf(Expr x);

}  // namespace onnxc::codegen::loop
