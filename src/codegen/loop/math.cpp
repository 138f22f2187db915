// Elementary functions on vectors, as polynomials.
#include <bit>
#include <cmath>
#include <initializer_list>
#include <iterator>
#include <limits>
#include <numbers>

#include "codegen/loop/arithmetic.h"

namespace onnxc::codegen::loop {
namespace {

constexpr int kMantissaBits = 23;
constexpr int kExponentBias = 127;
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr float kRounder = 0x1.8p23;  // Adding it leaves the nearest integer in the low bits.
// ln 2 in two parts, the first so short that its product with an exponent is exact.
constexpr double kLn2High = 0.693359375;
constexpr double kLn2Low = std::numbers::ln2 - kLn2High;

// Coefficients run from the constant up. They are minimax fits for relative error.
using Coefficients = std::initializer_list<double>;

Expr polynomial(Expr x, Coefficients coefficients) {
  const double* next = coefficients.end() - 1;
  Expr sum = like(x, *next);
  while (next != coefficients.begin()) sum = multiply_add(sum, x, like(x, *--next));
  return sum;
}

Expr clamp(Expr x, double low, double high) { return min(max(x, low), high); }  // Keeps NaN.

// x = rest + n ln 2
struct Reduced {
  Expr rest;
  Expr exponent;  // Its low 22 bits are n plus a bias, which a shift makes a float's exponent.
};

Reduced split_powers_of_two(Expr x, int bias) {
  const double rounder = double{kRounder} + bias;
  const Expr shifted = multiply_add(x, like(x, std::numbers::log2e), like(x, rounder));
  const Expr n = shifted - rounder;
  return {multiply_add(n, like(x, -kLn2Low), multiply_add(n, like(x, -kLn2High), x)),
          bitcast(shifted, Scalar::I32)};
}

Expr exp_near_zero(Expr x) {
  return polynomial(x,
                    {1, 1, 0.499999996, 0.166665772, 0.0416668536, 0.00836316228, 0.00139013005});
}

Expr power_of_two(Expr biased_exponent) {
  return bitcast(biased_exponent << kMantissaBits, Scalar::F32);
}

// x P(x^2) / Q(x^2), which has reached 1 at `limit`.
Expr saturating_odd(Expr x, double limit, Coefficients numerator, Coefficients denominator) {
  x = clamp(x, -limit, limit);
  const Expr square = x * x;
  return clamp(x * polynomial(square, numerator) / polynomial(square, denominator), -1, 1);
}

// The sine or cosine of x from its distance to the nearest zero. Far out, three parts of pi are too
// few, and the C library takes over.
Expr wave(Expr x, runtime::Import function) {
  constexpr double kFarthest = 65536;
  const bool is_sine = function == runtime::Import::Sin;
  const Expr size = abs(x);
  const Expr shifted =
      multiply_add(size, like(x, std::numbers::inv_pi), like(x, is_sine ? 0 : 0.5)) + kRounder;
  const Expr n = is_sine ? shifted - kRounder : (shifted - kRounder) - 0.5;
  Expr rest = size;
  for (const double part : {0x1.921fb6p+1, -0x1.777a5cp-24, -0x1.ee59dap-49})
    rest = multiply_add(n, like(x, -part), rest);
  Expr sign = bitcast(shifted, Scalar::I32) << 31;
  if (is_sine) sign = sign ^ (bitcast(x, Scalar::I32) & std::numeric_limits<int32_t>::min());
  const Expr square = rest * rest;
  const Expr tail = polynomial(
      square, {-0.166666666, 0.00833333096, -0.000198408494, 2.75244384e-06, -2.38724514e-08});
  const Expr near =
      bitcast(bitcast(multiply_add(rest * square, tail, rest), Scalar::I32) ^ sign, Scalar::F32);

  const Variable result(near);
  const Expr is_far = kFarthest < size;
  x.builder().when(fold_lanes(is_far, [](Expr a, Expr b) { return a | b; }),
                   [&] { result.set(select(is_far, call_import(function, x, x), near)); });
  return result.get();
}

}  // namespace

Expr sin(Expr x) { return wave(x, runtime::Import::Sin); }
Expr cos(Expr x) { return wave(x, runtime::Import::Cos); }

Expr expm1(Expr x) {
  const auto [rest, exponent] = split_powers_of_two(clamp(x, -20, 89), kExponentBias - 1);
  const Expr tail = polynomial(
      rest, {0.500000005, 0.166666664, 0.0416663543, 0.00833337863, 0.00139410215, 0.000198516028});
  // Half of it, since the last power of two is not finite.
  const Expr scale = power_of_two(exponent);
  const Expr small = multiply_add(rest * rest, tail, rest);
  return select(is_equal(scale, 0.5), select(is_equal(x, 0), x, small),
                multiply_add(small, scale, scale - 0.5) * 2);
}

Expr exp(Expr x) {
  // Masked scores get their zero without an underflow, which is slow on Intel.
  const Expr vanishes = x < -104;
  const auto [rest, exponent] =
      split_powers_of_two(select(vanishes, like(x, 0), min(x, 89)), 2 * kExponentBias);
  const Expr half = exponent >> 1;  // Two steps reach denormals and infinity.
  return select(vanishes, like(x, 0),
                exp_near_zero(rest) * power_of_two(half) * power_of_two(exponent - half));
}

Expr sigmoid(Expr x) {
  // At the ends the power of two is zero or infinity.
  const auto [rest, exponent] = split_powers_of_two(-clamp(x, -88.5, 88), kExponentBias);
  return 1 / multiply_add(exp_near_zero(rest), power_of_two(exponent), like(x, 1));
}

Expr log(Expr x) {
  const Expr denormal = x < std::numeric_limits<float>::min();
  const Expr bits = bitcast(select(denormal, x * 0x1p24, x), Scalar::I32);
  // x = m * 2^exponent, with m between the square roots of 1/2 and 2.
  const Expr exponent =
      (bits - std::bit_cast<int32_t>(std::numbers::sqrt2_v<float> / 2)) >> kMantissaBits;
  const Expr m = bitcast(bits - (exponent << kMantissaBits), Scalar::F32);
  const Expr n = convert(exponent, Scalar::F32) - select(denormal, like(x, 24), like(x, 0));
  const Expr s = (m - 1) / (m + 1);  // log m = 2 atanh s
  const Expr log_m = s * polynomial(s * s, {2, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9});
  const Expr result = multiply_add(n, like(x, kLn2High), multiply_add(n, like(x, kLn2Low), log_m));
  const Expr at_most_zero = select(is_equal(x, 0), like(x, -kInfinity), like(x, std::nan("")));
  return select(0 < x, select(x < kInfinity, result, x), at_most_zero);
}

Expr log1p(Expr x) {
  // The quotient makes up for what the sum rounded away.
  const Expr sum = x + 1;
  return select(is_equal(sum, 1) | is_equal(sum, kInfinity), x, log(sum) * (x / (sum - 1)));
}

Expr tanh(Expr x) {
  return saturating_odd(x, 9, {1, 0.133810261, 0.00349558865, 2.060909e-05, 1.33546701e-08},
                        {1, 0.467143417, 0.0258769842, 0.000328563563, 7.77656228e-07});
}

Expr erf(Expr x) {
  return saturating_odd(
      x, 3.92, {1.12837915, 0.190407131, 0.052748814, 0.00376564632, 0.00028488353, 2.050084e-06},
      {1, 0.502076667, 0.114109389, 0.0149692752, 0.0011625429, 3.80917233e-05});
}

Expr one_plus_erf(Expr x) {
  // erfc, for each power from the constant up, and for the pieces around each multiple of 1 / 3.75.
  constexpr double kPiecesPerUnit = 3.75;
  constexpr float kPieces[][kTableLanes] = {
      {1, 0.999919116, 0.999056935, 1.0106045, 1.08035564, 1.22141123, 1.33126414, 1.26488781,
       0.994888067, 0.637912869, 0.333571255, 0.143048227, 0.0506432541, 0.0148943104,
       0.00365896849, 0},
      {-1.1283766, -1.12659407, -1.11731005, -1.18228877, -1.47708714, -1.94857156, -2.25430226,
       -2.10690093, -1.56884074, -0.937588155, -0.454817683, -0.180967063, -0.0595789477,
       -0.0163453612, -0.00375829171, 0},
      {-0.000180799267, -0.0152778951, -0.053423658, 0.0841727108, 0.553233743, 1.14571083,
       1.46522462, 1.34253454, 0.940084457, 0.521186471, 0.233846605, 0.0861716419, 0.0263516475,
       0.00673883734, 0.00144950638, 0},
      {0.380205899, 0.439986855, 0.510726333, 0.380709589, 0.0476693101, -0.284059048, -0.432661593,
       -0.387298554, -0.253393888, -0.129759774, -0.0537077338, -0.018298978, -0.00519238086,
       -0.0012368653, -0.000248769502, 0},
      {-0.0364335775, -0.132356927, -0.182186544, -0.135909036, -0.0468723103, 0.0229510125,
       0.0489010625, 0.0426151305, 0.0258927736, 0.0121995639, 0.00464695832, 0.00146176142,
       0.000384506886, 8.52647354e-05, 1.60288109e-05, 0},
  };
  const Expr size = min(abs(x), (kTableLanes - 1) / kPiecesPerUnit);
  const Expr piece =
      bitcast(multiply_add(size, like(x, kPiecesPerUnit), like(x, kRounder)), Scalar::I32);
  Expr tail;
  for (size_t power = std::size(kPieces); power-- > 0;) {
    const Expr coefficient = look_up(kPieces[power], piece);
    tail = tail ? multiply_add(tail, size, coefficient) : coefficient;
  }
  return select(x < 0, tail, 2 - tail);
}

}  // namespace onnxc::codegen::loop
