// Exponentials, logarithms, and what is made of them. The polynomials are Taylor's.
#include <numbers>

#include "codegen/loop/libm/floats.h"
#include "codegen/loop/libm/libm.h"

namespace onnxc::codegen::loop::libm {
namespace {

constexpr double kLn2Rest = 0x1.abc9e3b39803fp-56;
// From here on, 1 is nothing beside the square.
constexpr double kLarge = 0x1p60;

// e^x = 2^exponent (1 + rest + tail) (1 + correction)
struct Exponential {
  Expr exponent;
  Expr rest;
  Expr tail;
  Expr correction;
};

Exponential split_exponential(Expr x) {
  const Pair ln2 = pair_like(x, std::numbers::ln2, kLn2Rest);
  const Expr n = apply(Opcode::Round, x * std::numbers::log2e);
  const Expr rest = multiply_add(-n, ln2.high, x);  // Exact.
  const Expr tail = series(rest, is_single(x) ? 7 : 13, [](int k) { return 1 / factorial(k + 2); });
  return {convert(n, Scalar::I32), rest, rest * rest * tail, -n * ln2.low};
}

// e^x times 2^shift
Expr exp_of(Pair x, int shift = 0) {
  const double limit = is_single(x.high) ? 120 : 800;  // Past zero and infinity.
  const Exponential e = split_exponential(min(max(x.high, -limit), limit));
  const Expr correction = e.correction + select(abs(x.high) < limit, x.low, like(x.low, 0));
  const Pair head = exact_sum(like(e.rest, 1), e.rest);
  return scaled(head.high + multiply_add(correction, head.high + e.tail, head.low + e.tail),
                e.exponent + shift);
}

// With some 12 bits to spare, which a power needs. Only `high` is right at zero and infinity.
Pair log_of(Expr x) {
  const auto [m, exponent] = decompose(x, std::numbers::sqrt2 / 2);
  // log m = 2 atanh s = 2 s + s^3 (2/3 + 2/5 s^2 + ...), where s = (m - 1) / (m + 1)
  const Pair divisor = exact_sum(like(m, 1), m);
  const Expr inverse = 1 / divisor.high;
  const Expr s = (m - 1) * inverse;
  const Expr s_low = multiply_add(-s, divisor.low, multiply_add(-s, divisor.high, m - 1)) * inverse;
  const Pair square = exact_product(s, s);
  const Pair cube = exact_product(square.high, s);
  const Pair two_thirds = pair_like(x, 2.0 / 3, 0x1.5555555555555p-55);
  const Expr higher =
      series(square.high, is_single(x) ? 5 : 11, [](int k) { return 2.0 / ((2 * k) + 5); });
  const Pair factor = exact_sum(two_thirds.high, square.high * higher);
  const Pair tail = exact_product(cube.high, factor.high);
  const Pair log_m = exact_sum(s + s, tail.high);

  const Pair ln2 = pair_like(x, std::numbers::ln2, kLn2Rest);
  const Expr n = convert(exponent, x.scalar());
  const Pair whole = exact_product(n, ln2.high);
  const Pair sum = exact_sum(whole.high, log_m.high);
  Expr low = multiply_add(multiply_add(square.low, s, cube.low), factor.high, tail.low);
  low = multiply_add(cube.high, factor.low + two_thirds.low, low);
  low = multiply_add(s_low, series(square.high, 3, [](int) { return 2; }), low);
  low = multiply_add(n, ln2.low, low + log_m.low + whole.low + sum.low);

  const Pair result = exact_sum(sum.high, low);
  const Expr special = select(is_equal(x, 0), like(x, -kInfinity), select(x < 0, like(x, kNan), x));
  const Expr is_usual = (0 < x) & (x < kInfinity);
  return {select(is_usual, result.high, special), result.low};
}

Expr half_exp(Expr x) { return exp_of({x, like(x, 0)}, -1); }

}  // namespace

Expr exp(Expr x) { return exp_of({x, like(x, 0)}); }

Expr expm1(Expr x) {
  const Exponential e = split_exponential(min(max(x, -40), 710));
  const Expr small = e.rest + multiply_add(e.correction, 1 + e.rest + e.tail, e.tail);
  // Half of it, since the last power of two is not finite.
  const Expr scale = power_of_two(e.exponent - 1, x.scalar());
  return select(is_equal(scale, 0.5), select(is_equal(x, 0), x, small),
                multiply_add(small, scale, scale - 0.5) * 2);
}

Expr log(Expr x) { return log_of(x).high; }

Expr log1p(Expr x) {
  const Expr sum = x + 1;
  const Pair logarithm = log_of(sum);
  const Expr lost = (x - (sum - 1)) / sum;
  return select(is_equal(sum, 1), x,
                select(abs(logarithm.high) < kInfinity, logarithm.high + (logarithm.low + lost),
                       logarithm.high));
}

Expr pow(Expr x, Expr y) {
  const Pair logarithm = log_of(abs(x));
  const Pair product = exact_product(y, logarithm.high);
  const Expr size = exp_of({product.high, multiply_add(y, logarithm.low, product.low)});
  const auto is_whole = [](Expr value) { return is_equal(apply(Opcode::Floor, value), value); };
  const Expr is_one =
      is_equal(y, 0) | is_equal(x, 1) | (is_equal(x, -1) & is_equal(abs(y), kInfinity));
  const Expr of_whole = select(is_whole(y * 0.5), size, with_sign_of(x, size));
  const Expr of_fraction = select((x < 0) & (-kInfinity < x), like(x, kNan), size);
  return select(is_one, like(x, 1), select(is_whole(y), of_whole, of_fraction));
}

Expr sinh(Expr x) {
  const Expr size = abs(x);
  const Expr t = libm::expm1(size);
  return with_sign_of(x, select(size < 700, 0.5 * (t + (t / (t + 1))), half_exp(size)));
}

Expr cosh(Expr x) {
  const Expr half = half_exp(abs(x));
  return half + (0.25 / half);
}

Expr tanh(Expr x) {
  const Expr t = libm::expm1(2 * min(abs(x), 20));
  return with_sign_of(x, t / (t + 2));
}

Expr asinh(Expr x) {
  const Expr size = abs(x);
  const Expr is_large = kLarge < size;
  const Expr root = apply(Opcode::Sqrt, multiply_add(size, size, like(x, 1)));
  const Expr logarithm = libm::log1p(select(is_large, size, size + (size * size / (1 + root))));
  return with_sign_of(x, select(is_large, logarithm + std::numbers::ln2, logarithm));
}

Expr acosh(Expr x) {
  const Expr t = x - 1;
  const Expr is_large = kLarge < x;
  const Expr logarithm =
      libm::log1p(select(is_large, x, t + apply(Opcode::Sqrt, multiply_add(t, t, t + t))));
  return select(x < 1, like(x, kNan), select(is_large, logarithm + std::numbers::ln2, logarithm));
}

Expr atanh(Expr x) {
  const Expr size = abs(x);
  return with_sign_of(x, 0.5 * libm::log1p(2 * (size / (1 - size))));
}

}  // namespace onnxc::codegen::loop::libm
