// cvt. A rare conversion is a chain of common ones, of which at most one rounds.
#include <algorithm>
#include <cmath>
#include <limits>

#include "ptx/lanewise.h"

namespace onnxc::cuda_double {
namespace {

using Kind = Type::Kind;
constexpr Type kBf16{Kind::Bf16, 16};

enum class Rounding : int8_t { None = -1, Nearest, Zero, Down, Up };

struct Value {
  Slot slot;
  Type type;
};

Operation to_whole(Type type, Rounding rounding) {
  return by_float(type, [=]<typename T>() {
    if (rounding == Rounding::Nearest) return lanewise([](T a) { return std::nearbyint(a); });
    if (rounding == Rounding::Zero) return lanewise([](T a) { return std::trunc(a); });
    return rounding == Rounding::Down ? lanewise([](T a) { return std::floor(a); })
                                      : lanewise([](T a) { return std::ceil(a); });
  });
}

// It saturates. NaN gives 0, or only the top bit where either side has 64 bits.
template <typename Integer, typename Float>
Integer to_integer(Float a) {
  using Limits = std::numeric_limits<Integer>;
  if (std::isnan(a))
    return sizeof(Float) == 8 || sizeof(Integer) == 8
               ? static_cast<Integer>(uint64_t{1} << (kBitsOf<Integer> - 1))
               : 0;
  if (a >= static_cast<Float>(Limits::max())) return Limits::max();
  return a <= static_cast<Float>(Limits::min()) ? Limits::min() : static_cast<Integer>(a);
}

// The neighbour of `a` among the floats with so many digits and this greatest exponent.
[[gnu::noinline]] double round_to_format(long double a, Rounding rounding, int digits, int top) {
  if (a == 0 || !std::isfinite(a)) return static_cast<double>(a);
  const int last_place = std::max(std::ilogb(a), 1 - top) - (digits - 1);
  const long double scaled = std::scalbn(a, -last_place);
  const bool is_inward = rounding == Rounding::Zero || (rounding == Rounding::Down) == (a > 0);
  const long double whole =
      rounding == Rounding::Nearest
          ? std::nearbyint(scaled)
          : (is_inward ? std::trunc(scaled) : std::copysign(std::ceil(std::abs(scaled)), a));
  const long double rounded = std::scalbn(whole, last_place);
  const long double largest = std::scalbn(2 - std::scalbn(1.0L, 1 - digits), top);
  if (std::abs(rounded) <= largest) return static_cast<double>(rounded);
  return static_cast<double>(
      std::copysign(rounding != Rounding::Nearest && is_inward ? largest : HUGE_VALL, a));
}

// Gives an f64 that `to` holds exactly.
Value round_slowly(Decoder& d, Value from, Type to, Rounding rounding) {
  const auto make = []<typename T>() {
    return lanewise([](T a, Rounding how, int32_t digits, int32_t top) {
      return round_to_format(a, how, digits, top);
    });
  };
  const int digits = to == kF64 ? 53 : (to == kF32 ? 24 : (to == kF16 ? 11 : 8));
  const int top = to == kF64 ? 1023 : (to == kF16 ? 15 : 127);
  return {
      d.apply(
          from.type.is_integer() ? by_integer_or_byte(from.type, make) : by_float(from.type, make),
          {from.slot, d.constant(static_cast<int>(rounding)), d.constant(digits), d.constant(top)}),
      kF64};
}

Value widen_halves(Decoder& d, Value from) {
  if (from.type == kF16)
    return {d.apply(lanewise([](Half a) -> float { return a; }), {from.slot}), kF32};
  if (from.type == kBf16)
    return {d.apply(lanewise([](uint32_t a) { return a << 16; }), {from.slot}), kF32};
  return from;
}

uint16_t nearest_bf16(float a) {
  const auto bits = std::bit_cast<uint32_t>(a);
  return std::isnan(a) ? 0x7FFF : (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
}

Slot to_float(Decoder& d, Value from, Type to, Rounding rounding) {
  from = widen_halves(d, from);
  const bool would_round_twice = to.bits == 16 && (from.type == kF64 || from.type.is_integer()) &&
                                 !(to == kF16 && from.type.is_integer());
  if (rounding > Rounding::Nearest || would_round_twice) from = round_slowly(d, from, to, rounding);
  const Type wide = to == kF64 ? kF64 : kF32;
  if (from.type != wide) {
    const Operation nearest = by_float(wide, [&]<typename To>() {
      const auto make = []<typename T>() {
        return lanewise([](T a) { return static_cast<To>(a); });
      };
      return from.type.is_integer() ? by_integer_or_byte(from.type, make)
                                    : by_float(from.type, make);
    });
    from.slot = d.apply(nearest, {from.slot});
  }
  if (to == kF16)
    return d.apply(lanewise([](float a) { return static_cast<Half>(a); }), {from.slot});
  if (to == kBf16) return d.apply(lanewise([](float a) { return nearest_bf16(a); }), {from.slot});
  Decoder::expect(to == wide);
  return from.slot;
}

void convert_to_integer(Decoder& d, Value from, Type to, Rounding whole) {
  const Operand& result = d.operand(0);
  Decoder::expect(result.bits >= to.bits, "a register has the wrong width");
  Decoder::expect(from.type.is_integer() == (whole == Rounding::None));
  if (from.type.is_integer()) {
    if (result.bits == to.bits) {
      d.assign(result, resize(from.type, to.bits), {from.slot});
      return;
    }
    from.slot = d.apply(resize(from.type, to.bits), {from.slot});
  } else {
    d.take("sat");
    from = widen_halves(d, from);
    if (whole != Rounding::Zero) from.slot = d.apply(to_whole(from.type, whole), {from.slot});
    const Operation saturate = by_float(from.type, [&]<typename Float>() {
      return by_integer_or_byte(
          to, []<typename T>() { return lanewise([](Float a) { return to_integer<T>(a); }); });
    });
    from.slot = d.apply(saturate, {from.slot});
  }
  d.assign(result, resize(to, result.bits), {from.slot});
}

}  // namespace

Operation resize(Type from, int bits) {
  Operation operation = by_integer_or_byte(from, [=]<typename T>() {
    return bits == 64 ? lanewise([](T a) -> uint64_t { return a; })
                      : lanewise([](T a) -> uint32_t { return a; });
  });
  operation.result_bits = bits;
  return operation;
}

bool decode_conversion(Decoder& d) {
  if (d.opcode() != "cvt") return false;
  const Type to = d.take_type();
  const Type type = d.take_type();
  Value from{d.low_bits(d.operand(1), type.bits), type};
  const auto whole = static_cast<Rounding>(d.take_any({"rni", "rzi", "rmi", "rpi"}));
  if (to.is_integer()) {
    convert_to_integer(d, from, to, whole);
    return true;
  }
  if (to.kind == Kind::Tf32) {
    Decoder::expect(d.take("rna") && type == kF32);
    d.compute(lanewise([](float a) {
      return (std::isnan(a) ? 0x7FFFFFFF : std::bit_cast<uint32_t>(a) + 0x1000) & ~0x1FFFU;
    }));
    return true;
  }
  const auto rounding = static_cast<Rounding>(d.take_any({"rn", "rz", "rm", "rp"}));
  const bool is_pair = to.kind == Kind::Halves || to.kind == Kind::Bf16s;
  const bool is_inexact = is_pair || type.is_integer() || to.bits < type.bits;
  Decoder::expect(is_inexact == (rounding != Rounding::None), "the rounding does not suit");
  if (is_pair) {  // The first source becomes the upper half.
    Decoder::expect(type == kF32);
    const Type half = to.kind == Kind::Halves ? kF16 : kBf16;
    d.assign(d.operand(0),
             lanewise([](uint16_t high, uint16_t low) { return (uint32_t{high} << 16) | low; }),
             {to_float(d, from, half, rounding),
              to_float(d, {d.source(d.operand(2), 32), type}, half, rounding)});
    return true;
  }
  if (whole != Rounding::None) {
    Decoder::expect(to == type);
    from = widen_halves(d, from);
    from.slot = d.apply(to_whole(from.type, whole), {from.slot});
  }
  Slot result = to_float(d, from, to, rounding);
  if (to == kF32 && d.take("sat"))
    result = d.apply(lanewise([](float a) { return a > 0 ? std::min(a, 1.0F) : 0.0F; }), {result});
  d.assign(d.operand(0), copy(to.bits), {result});
  return true;
}

}  // namespace onnxc::cuda_double
