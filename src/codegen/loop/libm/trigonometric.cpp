// The circular functions and their inverses. The polynomials are Taylor's.
#include <array>
#include <numbers>
#include <vector>

#include "codegen/loop/libm/floats.h"
#include "codegen/loop/libm/libm.h"

namespace onnxc::codegen::loop::libm {
namespace {

constexpr std::array kHalfPi = {0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54,
                                -0x1.f1976b7ed8fbcp-110};
// Up to here those three parts are enough.
constexpr double kFarthest = 0x1p30;

// 1 / (2 pi) in digits of 32 bits. The first is its whole part.
constexpr std::array<uint32_t, 38> kTurnsPerRadian = {
    0x00000000, 0x28be60db, 0x9391054a, 0x7f09d5f4, 0x7d4d3770, 0x36d8a566, 0x4f10e410, 0x7f9458ea,
    0xf7aef158, 0x6dc91b8e, 0x909374b8, 0x01924bba, 0x82746487, 0x3f877ac7, 0x2c4a69cf, 0xba208d7d,
    0x4baed121, 0x3a671c09, 0xad17df90, 0x4e64758e, 0x60d4ce7d, 0x272117e2, 0xef7e4a0e, 0xc7fe25ff,
    0xf7816603, 0xfbcbc462, 0xd6829b47, 0xdb4d9fb3, 0xc9f2c26d, 0xd3d18fd9, 0xa797fa8b, 0x5d49eeb1,
    0xfaf97c5e, 0xcf41ce7d, 0xe294a4ba, 0x9afed7ec, 0x47e35742, 0x1580cc11};
// A double comes within 2^-61 of a multiple of pi / 2. These leave 53 bits and more after that.
constexpr int kDigits = 6;
constexpr int64_t kDigitMask = 0xffffffff;

// x = rest + quadrant * pi / 2, up to whole turns.
struct Angle {
  Expr rest;
  Expr quadrant;  // An i32.
};

Expr shift_down(Expr x, int bits) { return apply(Opcode::ShiftRightUnsigned, x, like(x, bits)); }

// kDigits of the table from that bit on, as i64. Selects find them, so no table is in memory.
std::vector<Expr> digits_from(Expr bit, Scalar origin) {
  std::vector<Expr> table;
  table.reserve(kTurnsPerRadian.size());
  for (const uint32_t digit : kTurnsPerRadian) table.push_back(like(bit, digit));
  for (int step = origin == Scalar::F32 ? 2 : 16; step > 0; step /= 2) {
    const Expr moves = is_not_equal(bit & (32 * step), 0);
    for (int i = 0; i < kDigits + step; ++i) table[i] = select(moves, table[i + step], table[i]);
  }
  const auto wide = [](Expr x) { return convert(x, Scalar::I64, Opcode::ConvertUnsigned); };
  std::vector<Expr> digits(kDigits);
  for (int i = 0; i < kDigits; ++i)
    digits[i] = shift_down(((wide(table[i]) << 32) | wide(table[i + 1])) << wide(bit & 31), 32);
  return digits;
}

// Payne and Hanek's way: the mantissa, as an integer, times only those digits that give neither
// whole turns nor too little to matter.
Angle reduce_far(Expr x, Scalar origin) {
  const Expr bits = bits_of(x);
  const Expr exponent = convert(bits >> 52, Scalar::I32) - 1075;
  const Expr lower = bits & kDigitMask;
  const Expr upper = ((bits >> 32) & 0xfffff) | 0x100000;
  std::vector<Expr> digits = digits_from(exponent + 32, origin);
  Expr carry = like(bits, 0);
  for (int i = kDigits - 1; i >= 0; --i) {
    const Expr product = digits[i] * lower;
    const Expr sum = (product & kDigitMask) + carry;
    carry = shift_down(sum, 32) + shift_down(product, 32) + (digits[i] * upper);
    digits[i] = sum & kDigitMask;
  }
  // The fraction of a turn, in units of 2^-64 and 2^-128. Both parts count as signed.
  const Expr low = (digits[2] << 32) | digits[3];
  const Expr high = ((digits[0] << 32) | digits[1]) + shift_down(low, 63);
  const Expr quadrant = shift_down(high + (int64_t{1} << 61), 62);
  const Expr head = convert(high - (quadrant << 62), Scalar::F64);
  const Expr tail = convert(low, Scalar::F64) * 0x1p-64;
  const Expr small = multiply_add(tail, like(x, kHalfPi[0]), head * kHalfPi[1]);
  return {multiply_add(head, like(x, kHalfPi[0]), small) * 0x1p-62, convert(quadrant, Scalar::I32)};
}

Angle reduce(Expr size, Scalar origin) {
  const Expr n = apply(Opcode::Round, size * (2 * std::numbers::inv_pi));
  Expr near = size;
  for (const double part : kHalfPi) near = multiply_add(n, like(n, -part), near);
  const Variable rest(near);
  const Variable quadrant(convert(n, Scalar::I32));
  size.builder().when((kFarthest < size) & (size < kInfinity), [&] {
    const Angle far = reduce_far(size, origin);
    rest.set(far.rest);
    quadrant.set(far.quadrant);
  });
  return {rest.get(), quadrant.get()};
}

// The sine of the angle and so many more quadrants.
Expr sine_of(const Angle& angle, int more) {
  const Expr r = angle.rest;
  const Expr square = r * r;
  const auto tail = [&](int first_power) {
    return series(square, 8,
                  [=](int k) { return -alternating(k) / factorial((2 * k) + first_power); });
  };
  const Expr quadrant = angle.quadrant + more;
  const Expr size = select(is_equal(quadrant & 1, 0), multiply_add(r * square, tail(3), r),
                           multiply_add(square, tail(2), like(r, 1)));
  return select(is_equal(quadrant & 2, 0), size, -size);
}

// Of the point (x, y) in the first quadrant: from the nearest multiple of pi / 4.
Expr angle_of(Expr x, Expr y) {
  const Expr is_steep = x * (std::numbers::sqrt2 + 1) < y;
  const Expr is_diagonal = x * (std::numbers::sqrt2 - 1) < y;
  const auto pick = [&](Expr steep, Expr diagonal, Expr flat) {
    return select(is_steep, steep, select(is_diagonal, diagonal, flat));
  };
  const Expr t = pick(-x, y - x, y) / pick(y, y + x, x);
  const Expr share = pick(like(x, 1), like(x, 0.5), like(x, 0));
  const Pair half_pi = pair_like(x, kHalfPi[0], kHalfPi[1]);
  const Expr tail =
      series(t * t, is_single(x) ? 8 : 20, [](int k) { return -alternating(k) / ((2 * k) + 3); });
  return multiply_add(share, half_pi.high, t + multiply_add(t * t * t, tail, share * half_pi.low));
}

Expr other_leg(Expr x) { return apply(Opcode::Sqrt, multiply_add(-x, x, like(x, 1))); }

}  // namespace

Expr sin(Expr x, Scalar origin) { return with_sign_of(x, sine_of(reduce(abs(x), origin), 0)); }
Expr cos(Expr x, Scalar origin) { return sine_of(reduce(abs(x), origin), 1); }

Expr tan(Expr x, Scalar origin) {
  const Angle angle = reduce(abs(x), origin);
  return with_sign_of(x, sine_of(angle, 0) / sine_of(angle, 1));
}

Expr atan(Expr x) { return with_sign_of(x, angle_of(like(x, 1), abs(x))); }
Expr asin(Expr x) { return with_sign_of(x, angle_of(other_leg(x), abs(x))); }

Expr acos(Expr x) {
  const Expr acute = angle_of(abs(x), other_leg(x));
  return select(x < 0, (2 * kHalfPi[0]) - (acute - (2 * kHalfPi[1])), acute);
}

}  // namespace onnxc::codegen::loop::libm
