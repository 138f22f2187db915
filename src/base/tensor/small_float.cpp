#include "base/tensor/small_float.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "base/support/diagnostic.h"

namespace onnxc::inline base {
namespace {

constexpr int kDoubleMantissaBits = 52;
constexpr int kDoubleBias = 1023;
constexpr uint64_t kDoubleImplicitOne = uint64_t{1} << kDoubleMantissaBits;
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr int kE8M0Bias = 127;
constexpr uint32_t kE8M0Nan = 0xff;

// Which codes are not numbers.
enum class Specials : uint8_t {
  Ieee,               // The top exponent holds infinity and the NaNs.
  NanOnTop,           // The largest magnitude is NaN.
  NanAsNegativeZero,  // The sign bit alone is NaN.
  None,
};

struct Format {
  DType dtype;
  int bits;
  int mantissa_bits;
  int bias;
  uint32_t largest;  // The code of the largest finite value.
  Specials specials;

  uint32_t sign_bit() const { return 1U << (bits - 1); }
};

constexpr auto kFormats = std::to_array<Format>({
    {DType::F16, 16, 10, 15, 0x7bff, Specials::Ieee},
    {DType::BF16, 16, 7, 127, 0x7f7f, Specials::Ieee},
    {DType::F8E4M3FN, 8, 3, 7, 0x7e, Specials::NanOnTop},
    {DType::F8E4M3FNUZ, 8, 3, 8, 0x7f, Specials::NanAsNegativeZero},
    {DType::F8E5M2, 8, 2, 15, 0x7b, Specials::Ieee},
    {DType::F8E5M2FNUZ, 8, 2, 16, 0x7f, Specials::NanAsNegativeZero},
    {DType::F6E2M3, 6, 3, 1, 0x1f, Specials::None},
    {DType::F6E3M2, 6, 2, 3, 0x1f, Specials::None},
    {DType::F4E2M1, 4, 1, 1, 0x7, Specials::None},
});

const Format& format_of(DType dtype) {
  for (const Format& format : kFormats)
    if (format.dtype == dtype) return format;
  ONNXC_UNREACHABLE();
}

double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + kDoubleBias)
                               << kDoubleMantissaBits);
}

double decode_magnitude(const Format& format, uint32_t code) {
  if (code > format.largest) {
    const bool infinite = format.specials == Specials::Ieee && code == format.largest + 1;
    return infinite ? std::numeric_limits<double>::infinity() : kNan;
  }
  // Subnormal numbers share the smallest normal exponent, without its implicit one.
  const uint32_t exponent = std::max(code >> format.mantissa_bits, 1U);
  const uint32_t significand = code - ((exponent - 1) << format.mantissa_bits);
  return significand *
         power_of_two(static_cast<int>(exponent) - format.bias - format.mantissa_bits);
}

// To nearest even, as if the exponent had no upper bound.
uint32_t round_magnitude(const Format& format, double magnitude) {
  const auto bits = std::bit_cast<uint64_t>(magnitude);
  const int above_subnormal =
      static_cast<int>(bits >> kDoubleMantissaBits) - kDoubleBias - (1 - format.bias);
  const int dropped = kDoubleMantissaBits - format.mantissa_bits + std::max(-above_subnormal, 0);
  if (dropped > kDoubleMantissaBits + 1) return 0;
  const uint64_t significand = (bits % kDoubleImplicitOne) | kDoubleImplicitOne;
  const uint64_t under_half = (uint64_t{1} << (dropped - 1)) - 1;
  const uint64_t rounded = (significand + under_half + ((significand >> dropped) & 1)) >> dropped;
  // The implicit one, and any carry out of the mantissa, add to the exponent.
  return (std::max(above_subnormal, 0) << format.mantissa_bits) + static_cast<uint32_t>(rounded);
}

uint32_t encode_nan(const Format& format, uint32_t sign) {
  switch (format.specials) {
    case Specials::Ieee:
      return sign | (format.largest + 1) | (1U << (format.mantissa_bits - 1));
    case Specials::NanOnTop:
      return sign | (format.largest + 1);
    case Specials::NanAsNegativeZero:
      return format.sign_bit();
    case Specials::None:
      return sign ^ format.sign_bit();  // The zero that ONNX's test data has.
  }
  ONNXC_UNREACHABLE();
}

uint32_t encode_overflow(const Format& format, uint32_t sign, bool saturate) {
  if (format.specials == Specials::None || (format.bits == 8 && saturate))
    return sign | format.largest;
  return format.specials == Specials::Ieee ? sign | (format.largest + 1) : encode_nan(format, sign);
}

// The type has no sign, and the spec leaves negative values open: they count by their magnitude.
uint32_t encode_e8m0(double value, Narrowing how) {
  const double magnitude = std::abs(value);
  if (std::isnan(value)) return kE8M0Nan;
  if (magnitude > power_of_two(kE8M0Bias)) return how.saturate ? kE8M0Nan - 1 : kE8M0Nan;
  if (magnitude < power_of_two(-kE8M0Bias)) return how.saturate ? 0 : kE8M0Nan;
  const int exponent = std::ilogb(magnitude);
  const double significand = magnitude / power_of_two(exponent);
  const bool up = (how.exponent == Narrowing::Round::Up && significand > 1) ||
                  (how.exponent == Narrowing::Round::Nearest && significand >= 1.5);
  return exponent + kE8M0Bias + (up ? 1 : 0);
}

}  // namespace

double decode_small_float(DType dtype, uint32_t code) {
  if (dtype == DType::F8E8M0)
    return code == kE8M0Nan ? kNan : power_of_two(static_cast<int>(code) - kE8M0Bias);
  const Format& format = format_of(dtype);
  if (format.specials == Specials::NanAsNegativeZero && code == format.sign_bit()) return kNan;
  const double magnitude = decode_magnitude(format, code & (format.sign_bit() - 1));
  return std::copysign(magnitude, -static_cast<int>(code & format.sign_bit()));
}

uint32_t encode_small_float(DType dtype, double value, Narrowing how) {
  if (dtype == DType::F8E8M0) return encode_e8m0(value, how);
  const Format& format = format_of(dtype);
  const uint32_t sign = std::signbit(value) ? format.sign_bit() : 0;
  if (std::isnan(value)) return encode_nan(format, sign);
  const uint32_t magnitude = round_magnitude(format, std::abs(value));
  if (magnitude > format.largest) return encode_overflow(format, sign, how.saturate);
  if (magnitude == 0 && format.specials == Specials::NanAsNegativeZero) return 0;
  return sign | magnitude;
}

}  // namespace onnxc::inline base
