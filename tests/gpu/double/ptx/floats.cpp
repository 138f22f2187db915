// Floating-point arithmetic, rounded to the nearest.
#include <algorithm>
#include <cmath>

#include "ptx/lanewise.h"

namespace onnxc::cuda_double {
namespace {

// Both pass over one NaN, and order the zeros by sign.
template <typename T>
T minimum(T a, T b) {
  return a < b || std::isnan(b) || (a == b && std::signbit(a)) ? a : b;
}
template <typename T>
T maximum(T a, T b) {
  return a > b || std::isnan(b) || (a == b && !std::signbit(a)) ? a : b;
}

// Applies a function of wider floats to each half of its operands. Those are wide enough for
// rounding twice to do no harm.
template <typename Function, typename Wide, typename... Words>
Operation on_halves() {
  return lanewise([](Words... words) {
    const auto half = [&](int shift) {
      return to_lane(
          static_cast<Half>(Function{}(static_cast<Wide>(from_lane<Half>(words >> shift))...)));
    };
    return half(0) | (half(16) << 16);
  });
}

Operation with_bits(Operation operation, int bits) {
  operation.result_bits = bits;
  std::ranges::fill(operation.source_bits, bits);
  return operation;
}

bool is_half(Type type) { return type == kF16 || type.kind == Type::Kind::Halves; }

template <typename Function>
Operation binary(Type type, Function /*stateless*/) {
  if (is_half(type)) return with_bits(on_halves<Function, float, uint32_t, uint32_t>(), type.bits);
  return by_float(
      type, []<typename T>() { return lanewise([](T a, T b) -> T { return Function{}(a, b); }); });
}

Operation multiply_add(Type type) {
  const auto fma = [](auto a, auto b, auto c) { return std::fma(a, b, c); };
  if (is_half(type))
    return with_bits(on_halves<decltype(fma), double, uint32_t, uint32_t, uint32_t>(), type.bits);
  return by_float(
      type, []<typename T>() { return lanewise([](T a, T b, T c) { return std::fma(a, b, c); }); });
}

Operation extremum(Decoder& d, Type type) {
  const bool is_least = d.opcode() == "min";
  if (!d.take("NaN"))
    return is_least ? binary(type, [](auto a, auto b) { return minimum(a, b); })
                    : binary(type, [](auto a, auto b) { return maximum(a, b); });
  return is_least
             ? binary(type,
                      [](auto a, auto b) { return std::isunordered(a, b) ? a + b : minimum(a, b); })
             : binary(type, [](auto a, auto b) {
                 return std::isunordered(a, b) ? a + b : maximum(a, b);
               });
}

// Loses the last bit: the manual allows an error of one or two.
float roughly(double exact) {
  return std::bit_cast<float>(std::bit_cast<uint32_t>(static_cast<float>(exact)) & ~1U);
}

Operation approximation(std::string_view opcode) {
  if (opcode == "ex2") return lanewise([](float a) { return roughly(std::exp2(a)); });
  if (opcode == "lg2") return lanewise([](float a) { return roughly(std::log2(a)); });
  if (opcode == "rcp") return lanewise([](float a) { return roughly(1 / a); });
  if (opcode == "sqrt") return lanewise([](float a) { return roughly(std::sqrt(a)); });
  if (opcode == "rsqrt") return lanewise([](float a) { return roughly(1 / std::sqrt(double{a})); });
  return {};
}

Operation choose(Decoder& d, Type type) {
  const std::string_view opcode = d.opcode();
  if (type == kF32 && d.take("approx")) return approximation(opcode);
  if (type == kF32 && opcode == "div" && d.take("full"))
    return lanewise([](float a, float b) { return roughly(a / b); });
  if (opcode == "min" || opcode == "max") return extremum(d, type);
  if (opcode == "neg" || opcode == "abs") {
    const bool flips = opcode == "neg";
    if (is_half(type))
      return with_bits(flips ? lanewise([](uint32_t a) { return a ^ 0x80008000; })
                             : lanewise([](uint32_t a) { return a & 0x7FFF7FFFU; }),
                       type.bits);
    return by_float(type, [=]<typename T>() {
      return flips ? lanewise([](T a) { return -a; }) : lanewise([](T a) { return std::abs(a); });
    });
  }
  if (opcode == "copysign")  // The sign comes first.
    return by_float(type, []<typename T>() {
      return lanewise([](T sign, T a) { return std::copysign(a, sign); });
    });
  const bool is_rounded = d.take("rn");
  if (opcode == "add") return binary(type, [](auto a, auto b) { return a + b; });
  if (opcode == "sub") return binary(type, [](auto a, auto b) { return a - b; });
  if (opcode == "mul") return binary(type, [](auto a, auto b) { return a * b; });
  if (!is_rounded) return {};
  if (opcode == "fma" || opcode == "mad") return multiply_add(type);
  return by_float(type, [&]<typename T>() {
    if (opcode == "div") return lanewise([](T a, T b) { return a / b; });
    if (opcode == "rcp") return lanewise([](T a) { return 1 / a; });
    if (opcode == "sqrt") return lanewise([](T a) { return std::sqrt(a); });
    return Operation{};
  });
}

void compute_without_subnormals(Decoder& d, const Operation& operation) {
  const Operation flush =
      lanewise([](uint32_t a) { return (a & 0x7F800000) == 0 ? a & 0x80000000 : a; });
  std::vector<Slot> sources;
  while (sources.size() < operation.source_bits.size())
    sources.push_back(d.apply(flush, {d.source(d.operand(sources.size() + 1), 32)}));
  const Slot result = d.temporary(32);
  d.compute(result, operation, sources);
  d.assign(d.operand(0), flush, {result});
}

}  // namespace

bool decode_float(Decoder& d) {
  if (!d.last_type() || d.last_type()->kind < Type::Kind::Float) return false;
  const Type type = d.take_type();
  const Operation operation = choose(d, type);
  Decoder::expect(operation.compute != nullptr);
  if (type == kF32 && d.take("ftz"))
    compute_without_subnormals(d, operation);
  else
    d.compute(operation);
  return true;
}

}  // namespace onnxc::cuda_double
