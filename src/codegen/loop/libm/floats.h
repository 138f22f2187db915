// Exact steps on f32 and f64: their bits, and numbers of twice their precision.
#pragma once

#include <functional>
#include <limits>

#include "codegen/loop/arithmetic.h"

namespace onnxc::codegen::loop::libm {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

inline bool is_single(Expr x) { return x.scalar() == Scalar::F32; }

Expr bits_of(Expr x);
Expr with_sign_of(Expr sign, Expr size);  // Negates `size` where `sign` has its sign bit.

// Exponents are i32.
Expr power_of_two(Expr exponent, Scalar scalar);  // It must be a normal number.
Expr scaled(Expr x, Expr exponent);               // By up to twice that exponent.

struct Decomposed {
  Expr mantissa;
  Expr exponent;
};
// Of a positive, finite number. The mantissa lies in [least, 2 * least).
Decomposed decompose(Expr x, double least);

// The sum of coefficient(k) x^k, for k below `terms`.
Expr series(Expr x, int terms, const std::function<double(int)>& coefficient);
double factorial(int n);
inline double alternating(int k) { return k % 2 == 0 ? 1 : -1; }

// The sum of the two, of which `low` is near a rounding of `high`.
struct Pair {
  Expr high;
  Expr low;
};
Pair pair_like(Expr other, double high, double low);
Pair exact_sum(Expr larger, Expr smaller);
Pair exact_product(Expr a, Expr b);

}  // namespace onnxc::codegen::loop::libm
