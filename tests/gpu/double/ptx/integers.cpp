// Arithmetic, logic and shifts on integers and predicates.
#include <algorithm>
#include <limits>

#include "ptx/lanewise.h"

namespace onnxc::cuda_double {
namespace {

template <typename T>
using Twice =
    std::conditional_t<std::is_signed_v<T>, std::conditional_t<sizeof(T) == 8, __int128, int64_t>,
                       std::conditional_t<sizeof(T) == 8, __uint128_t, uint64_t>>;

template <typename T>
T negate(T a) {
  return static_cast<T>(0 - static_cast<Lane<T>>(a));
}

Operation add(int bits) {
  return by_width(bits, []<typename T>() { return lanewise([](T a, T b) -> T { return a + b; }); });
}

Operation multiply(Decoder& d, Type type) {
  if (d.take("lo"))
    return by_width(type.bits, []<typename T>() {
      return lanewise([](T a, T b) -> T { return Lane<T>{a} * b; });
    });
  if (d.take("hi"))
    return by_integer(type, []<typename T>() {
      return lanewise([](T a, T b) -> T { return Twice<T>{a} * b >> kBitsOf<T>; });
    });
  Decoder::expect(d.take("wide") && type.bits < 64);
  return by_integer(type, []<typename T>() {
    using Result = std::conditional_t<sizeof(T) == 2, uint32_t, uint64_t>;
    return lanewise([](T a, T b) -> Result { return Twice<T>{a} * b; });
  });
}

// Division by zero does not trap, and gives some value.
Operation divide(Type type, bool gives_remainder) {
  return by_integer(type, [=]<typename T>() {
    if (gives_remainder)
      return lanewise([](T a, T b) -> T {
        return b == 0 ? static_cast<T>(kPoison) : (std::is_signed_v<T> && b == T(-1) ? 0 : a % b);
      });
    return lanewise([](T a, T b) -> T {
      if (b == 0) return static_cast<T>(kPoison);
      return std::is_signed_v<T> && b == T(-1) ? negate(a) : a / b;
    });
  });
}

template <typename T>
T shift_right(T a, uint32_t count) {
  if (count < kBitsOf<T>) return a >> count;
  return std::is_signed_v<T> ? a >> (kBitsOf<T> - 1) : 0;
}

template <typename T>
T shift_left(T a, uint32_t count) {
  return count < kBitsOf<T> ? static_cast<Lane<T>>(a) << count : 0;
}

template <typename T>
T extract_field(T a, uint32_t position, uint32_t length) {
  length &= 0xFF;
  if (length == 0) return 0;
  const uint32_t excess = kBitsOf<T> - std::min<uint32_t>(length, kBitsOf<T>);
  return shift_right(shift_left(shift_right(a, position & 0xFF), excess), excess);
}

template <typename T>
T insert_field(T field, T into, uint32_t position, uint32_t length) {
  const T mask = shift_left<T>(shift_left<T>(1, length & 0xFF) - 1, position & 0xFF);
  return (into & ~mask) | (shift_left(field, position & 0xFF) & mask);
}

uint32_t permute_bytes(uint32_t a, uint32_t b, uint32_t selectors) {
  const auto pick = [&](int place) {
    const uint32_t selector = selectors >> (4 * place);
    const uint32_t byte = (((selector & 4) != 0 ? b : a) >> (8 * (selector & 3))) & 0xFF;
    return ((selector & 8) != 0 ? (byte >> 7) * 0xFF : byte) << (8 * place);
  };
  return pick(0) | pick(1) | pick(2) | pick(3);
}

void decode_funnel_shift(Decoder& d) {
  const int direction = d.take_any({"l", "r"});
  const int mode = d.take_any({"wrap", "clamp"});
  Decoder::expect(direction >= 0 && mode >= 0);
  const Slot count = d.apply(mode == 0 ? lanewise([](uint32_t n) { return n & 31; })
                                       : lanewise([](uint32_t n) { return std::min(n, 32U); }),
                             {d.source(d.operand(3), 32)});
  d.assign(d.operand(0),
           direction == 0 ? lanewise([](uint32_t low, uint32_t high, uint32_t n) {
             return shift_left(high, n) | shift_right(low, 32 - n);
           })
                          : lanewise([](uint32_t low, uint32_t high, uint32_t n) {
                              return shift_left(high, 32 - n) | shift_right(low, n);
                            }),
           {d.source(d.operand(1), 32), d.source(d.operand(2), 32), count});
}

template <typename A, typename B>
Operation dot_bytes() {
  return lanewise([](uint32_t a, uint32_t b, uint32_t sum) -> uint32_t {
    const auto product = [&](int at) { return static_cast<A>(a >> at) * static_cast<B>(b >> at); };
    return sum + (product(0) + product(8) + product(16) + product(24));
  });
}

Operation logic(std::string_view opcode, int bits) {
  const auto make = [&]<typename T>() {
    if (opcode == "and") return lanewise([](T a, T b) -> T { return a & b; });
    if (opcode == "or") return lanewise([](T a, T b) -> T { return a | b; });
    if (opcode == "xor") return lanewise([](T a, T b) -> T { return a ^ b; });
    return lanewise([](T a) -> T { return a ^ std::numeric_limits<T>::max(); });
  };
  return bits == 1 ? make.operator()<bool>() : by_width(bits, make);
}

Operation choose(Decoder& d, Type type) {
  const std::string_view opcode = d.opcode();
  if (opcode == "and" || opcode == "or" || opcode == "xor" || opcode == "not")
    return logic(opcode, type.bits);
  if (opcode == "add") return add(type.bits);
  if (opcode == "mul") return multiply(d, type);
  if (opcode == "div" || opcode == "rem") return divide(type, opcode == "rem");
  if (opcode == "prmt" && type.bits == 32)
    return lanewise([](uint32_t a, uint32_t b, uint32_t c) { return permute_bytes(a, b, c); });
  if (opcode == "dp4a") {
    if (d.take_type().is_signed())
      return type.is_signed() ? dot_bytes<int8_t, int8_t>() : dot_bytes<uint8_t, int8_t>();
    return type.is_signed() ? dot_bytes<int8_t, uint8_t>() : dot_bytes<uint8_t, uint8_t>();
  }
  Operation signless = by_width(type.bits, [&]<typename T>() {
    if (opcode == "sub") return lanewise([](T a, T b) -> T { return a - b; });
    if (opcode == "neg") return lanewise([](T a) { return negate(a); });
    if (opcode == "abs")
      return lanewise([](T a) { return a >> (kBitsOf<T> - 1) != 0 ? negate(a) : a; });
    if (opcode == "shl") return lanewise([](T a, uint32_t n) { return shift_left(a, n); });
    if (opcode == "popc") return lanewise([](T a) { return std::popcount(a); });
    if (opcode == "clz") return lanewise([](T a) { return std::countl_zero(a); });
    if (opcode == "bfi")
      return lanewise([](T a, T b, uint32_t at, uint32_t n) { return insert_field(a, b, at, n); });
    return Operation{};
  });
  if (signless.compute != nullptr) return signless;
  return by_integer(type, [&]<typename T>() {
    if (opcode == "min") return lanewise([](T a, T b) { return a < b ? a : b; });
    if (opcode == "max") return lanewise([](T a, T b) { return a < b ? b : a; });
    if (opcode == "shr") return lanewise([](T a, uint32_t n) { return shift_right(a, n); });
    if (opcode == "bfe")
      return lanewise([](T a, uint32_t at, uint32_t n) { return extract_field(a, at, n); });
    return Operation{};
  });
}

}  // namespace

bool decode_integer(Decoder& d) {
  if (!d.last_type()) return false;
  const Type type = d.take_type();
  if (d.opcode() == "shf") {
    decode_funnel_shift(d);
  } else if (d.opcode() == "mad") {
    const Operation product = multiply(d, type);
    d.assign(
        d.operand(0), add(product.result_bits),
        {d.apply(product, {d.source(d.operand(1), type.bits), d.source(d.operand(2), type.bits)}),
         d.source(d.operand(3), product.result_bits)});
  } else {
    const Operation operation = choose(d, type);
    if (operation.compute == nullptr) return false;
    d.compute(operation);
  }
  return true;
}

}  // namespace onnxc::cuda_double
