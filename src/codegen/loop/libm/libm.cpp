#include "codegen/loop/libm/libm.h"

#include <algorithm>
#include <array>
#include <numbers>
#include <vector>

#include "base/support/diagnostic.h"
#include "codegen/loop/libm/floats.h"

namespace onnxc::codegen::loop::libm {
namespace {

using runtime::Import;

// e^(x^2) erfc x for x from 1 to 6, in powers of (x - 3) / (x + 3). It interpolates at Chebyshev's
// points.
constexpr std::array kScaledErfc = {
    0.17900115118138996,    -0.32623356004303716,  0.24560380171233195,   -0.15011593650078744,
    0.07166583719774874,    -0.024392499318273194, 0.004269136347508256,  0.0007077464443901538,
    -0.0005970623517093284, 4.525472635483354e-05, 6.406182073530546e-05, -1.284889451252353e-05,
    -8.008021319412685e-06, 2.023603179641757e-06, 1.2801900862962662e-06};

Expr erf(Expr x) {
  constexpr double kSlope = 2 * std::numbers::inv_sqrtpi;
  const Expr size = min(abs(x), 6);
  const Expr square = size * size;
  const Expr beyond_x = series(square, 19, [](int k) {
    return (kSlope * alternating(k) / (factorial(k) * ((2 * k) + 1))) - (k == 0 ? 1 : 0);
  });
  const Expr scaled_tail =
      series((size - 3) / (size + 3), kScaledErfc.size(), [](int k) { return kScaledErfc.at(k); });
  return with_sign_of(x, select(size < 1, multiply_add(size, beyond_x, size),
                                multiply_add(-libm::exp(-square), scaled_tail, like(x, 1))));
}

// Long division, with digits so short that a quotient is off by one at most. Each rest is exact.
Expr fmod(Expr x, Expr y) {
  constexpr int kDigitBits = 48;
  Builder& b = x.builder();
  const Expr is_defined = (abs(x) < kInfinity) & (0 < abs(y));
  const Expr divisor = select(is_defined, abs(y), like(y, 1));
  const Decomposed parts = decompose(divisor, 1);
  const Variable rest(select(is_defined, abs(x), like(x, kNan)));
  const auto is_done = [&] {
    return convert(~(divisor <= rest.get()), Scalar::I32, Opcode::ConvertUnsigned);
  };
  b.loop_by(is_done(), b.integer({Scalar::I32}, 1), [&](Expr) {
    const Expr before = rest.get();
    const Expr step =
        scaled(parts.mantissa, max(decompose(before, 1).exponent - kDigitBits, parts.exponent));
    const Expr after = multiply_add(-apply(Opcode::Floor, before / step), step, before);
    rest.set(select(after < 0, after + step, after));
    return is_done();
  });
  return with_sign_of(x, rest.get());
}

Expr in_double(Import function, Expr x, Expr y, Scalar origin) {
  switch (function) {
    case Import::Exp:
      return libm::exp(x);
    case Import::Expm1:
      return libm::expm1(x);
    case Import::Log:
      return libm::log(x);
    case Import::Log1p:
      return libm::log1p(x);
    case Import::Tanh:
      return libm::tanh(x);
    case Import::Erf:
      return libm::erf(x);
    case Import::Sin:
      return sin(x, origin);
    case Import::Cos:
      return cos(x, origin);
    case Import::Tan:
      return tan(x, origin);
    case Import::Asin:
      return asin(x);
    case Import::Acos:
      return acos(x);
    case Import::Atan:
      return atan(x);
    case Import::Sinh:
      return sinh(x);
    case Import::Cosh:
      return cosh(x);
    case Import::Asinh:
      return asinh(x);
    case Import::Acosh:
      return acosh(x);
    case Import::Atanh:
      return atanh(x);
    case Import::Pow:
      return pow(x, y);
    case Import::Fmod:
      return fmod(x, y);
  }
  ONNXC_UNREACHABLE();
}

// One copy of the code serves all lanes: each turn takes the first, and the others move up.
Expr lane_by_lane(Expr a, Expr b, const std::function<Expr(Expr, Expr)>& compute) {
  const int lanes = a.lanes();
  const auto rotated = [&](Expr vector, Expr last) {
    Expr moved = vector;
    for (int lane = 0; lane < lanes; ++lane)
      moved = insert(moved, lane, lane + 1 < lanes ? extract(vector, lane + 1) : last);
    return moved;
  };
  const Variable first(a);
  const Variable second(b);
  a.builder().loop(a.builder().integer({Scalar::I32}, lanes), [&](Expr) {
    const Expr xs = first.get();
    const Expr ys = second.get();
    first.set(rotated(xs, compute(extract(xs, 0), extract(ys, 0))));
    second.set(rotated(ys, extract(ys, 0)));
  });
  return first.get();
}

}  // namespace

Expr evaluate(Import function, Expr a, Expr b) {
  // Models use these two, and most GPUs are slow in f64.
  if (is_single(a) && function == Import::Pow) return pow(a, b);
  if (is_single(a) && function == Import::Atan) return atan(a);
  const int lanes = std::max(a.lanes(), b.lanes());
  return lane_by_lane(splat(a, lanes), splat(b, lanes), [&](Expr x, Expr y) {
    const Expr wide =
        in_double(function, convert(x, Scalar::F64), convert(y, Scalar::F64), a.scalar());
    return convert(wide, a.scalar());
  });
}

}  // namespace onnxc::codegen::loop::libm
