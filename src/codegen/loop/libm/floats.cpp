#include "codegen/loop/libm/floats.h"

#include <bit>

namespace onnxc::codegen::loop::libm {
namespace {

int mantissa_bits(Scalar scalar) { return scalar == Scalar::F32 ? 23 : 52; }
Scalar integer_for(Scalar scalar) { return scalar == Scalar::F32 ? Scalar::I32 : Scalar::I64; }

}  // namespace

Expr bits_of(Expr x) { return bitcast(x, integer_for(x.scalar())); }

Expr with_sign_of(Expr sign, Expr size) { return select(bits_of(sign) < 0, -size, size); }

Expr power_of_two(Expr exponent, Scalar scalar) {
  const Expr biased = exponent + (scalar == Scalar::F32 ? 127 : 1023);
  return bitcast(convert(biased, integer_for(scalar)) << mantissa_bits(scalar), scalar);
}

Expr scaled(Expr x, Expr exponent) {
  const Expr half = exponent >> 1;
  return x * power_of_two(half, x.scalar()) * power_of_two(exponent - half, x.scalar());
}

Decomposed decompose(Expr x, double least) {
  constexpr int kBoost = 64;
  const Expr is_denormal = x < (is_single(x) ? 0x1p-126 : 0x1p-1022);
  const Expr bits = bits_of(select(is_denormal, x * 0x1p64, x));
  const int64_t least_bits = is_single(x) ? std::bit_cast<int32_t>(static_cast<float>(least))
                                          : std::bit_cast<int64_t>(least);
  const Expr steps = (bits - least_bits) >> mantissa_bits(x.scalar());
  const Expr exponent = convert(steps, Scalar::I32);
  return {bitcast(bits - (steps << mantissa_bits(x.scalar())), x.scalar()),
          select(is_denormal, exponent - kBoost, exponent)};
}

Expr series(Expr x, int terms, const std::function<double(int)>& coefficient) {
  Expr sum = like(x, coefficient(terms - 1));
  for (int k = terms - 2; k >= 0; --k) sum = multiply_add(sum, x, like(x, coefficient(k)));
  return sum;
}

double factorial(int n) {
  double product = 1;
  for (int factor = 2; factor <= n; ++factor) product *= factor;
  return product;
}

Pair pair_like(Expr other, double high, double low) {
  const double rounded = is_single(other) ? static_cast<float>(high) : high;
  return {like(other, rounded), like(other, (high - rounded) + low)};
}

Pair exact_sum(Expr larger, Expr smaller) {
  const Expr sum = larger + smaller;
  return {sum, (larger - sum) + smaller};
}

Pair exact_product(Expr a, Expr b) {
  const Expr product = a * b;
  return {product, multiply_add(a, b, -product)};
}

}  // namespace onnxc::codegen::loop::libm
