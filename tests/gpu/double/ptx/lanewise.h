// Makes an Operation on whole registers from a lambda on one lane's values.
#pragma once

#include <bit>
#include <type_traits>
#include <utility>

#include "ptx/decoder.h"

namespace onnxc::cuda_double {

using Half = _Float16;

template <typename T>
inline constexpr int kBitsOf = std::is_same_v<T, bool> ? 1 : sizeof(T) * 8;
template <typename T>
using Lane = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

template <typename T>
T from_lane(Lane<T> lane) {
  if constexpr (std::is_same_v<T, Half>)
    return std::bit_cast<Half>(static_cast<uint16_t>(lane));
  else if constexpr (std::is_floating_point_v<T>)
    return std::bit_cast<T>(lane);
  else
    return static_cast<T>(lane);
}

// A card has one NaN for the results of each narrow type. Code that counts on a payload is wrong.
template <typename T>
Lane<T> to_lane(T value) {
  if constexpr (std::is_same_v<T, Half>) {
    const uint32_t bits = std::bit_cast<uint16_t>(value);
    return (bits & 0x7FFF) > 0x7C00 ? 0x7FFF : bits;
  } else if constexpr (std::is_same_v<T, float>) {
    return __builtin_isnan(value) ? 0x7FFFFFFF : std::bit_cast<uint32_t>(value);
  } else if constexpr (std::is_same_v<T, double>) {
    return std::bit_cast<uint64_t>(value);
  } else {
    return static_cast<Lane<T>>(value);  // NOLINT(bugprone-signed-char-misuse): extends the sign.
  }
}

template <typename Function, typename Result, typename... Sources>
void compute_lanes(std::byte* result, const Lane<Sources>*... sources) {
  auto* lanes = reinterpret_cast<Lane<Result>*>(result);
#pragma omp simd
  for (int lane = 0; lane < kLanes; ++lane)
    lanes[lane] = to_lane<Result>(Function{}(from_lane<Sources>(sources[lane])...));
}

template <typename Function, typename Result, typename... Sources, size_t... kIndex>
Compute compute_for(std::index_sequence<kIndex...> /*sources*/) {
  return [](const Instruction& instruction, const std::byte* registers, std::byte* result) {
    compute_lanes<Function, Result, Sources...>(
        result, reinterpret_cast<const Lane<Sources>*>(registers + instruction.sources[kIndex])...);
  };
}

Operation make_operation(Compute compute, int result_bits, std::initializer_list<int> source_bits);

template <typename Function, typename Result, typename... Sources>
Operation operation_for(Result (Function::* /*signature*/)(Sources...) const) {
  return make_operation(
      compute_for<Function, Result, Sources...>(std::index_sequence_for<Sources...>{}),
      kBitsOf<Result>, {kBitsOf<Sources>...});
}

template <typename Function>
Operation lanewise(Function /*stateless*/) {
  return operation_for(&Function::operator());
}

// These call `make.operator()<T>()` with the C++ type for a PTX type.
template <typename Make>
Operation by_width(int bits, Make make) {
  Decoder::expect(bits >= 16);
  if (bits == 16) return make.template operator()<uint16_t>();
  return bits == 32 ? make.template operator()<uint32_t>() : make.template operator()<uint64_t>();
}

template <typename Make>
Operation by_integer(Type type, Make make) {
  if (!type.is_signed()) return by_width(type.bits, make);
  Decoder::expect(type.bits >= 16);
  if (type.bits == 16) return make.template operator()<int16_t>();
  return type.bits == 32 ? make.template operator()<int32_t>()
                         : make.template operator()<int64_t>();
}

template <typename Make>
Operation by_integer_or_byte(Type type, Make make) {
  if (type.bits != 8) return by_integer(type, make);
  return type.is_signed() ? make.template operator()<int8_t>()
                          : make.template operator()<uint8_t>();
}

template <typename Make>
Operation by_float(Type type, Make make) {
  Decoder::expect(type == kF32 || type == kF64);
  return type == kF32 ? make.template operator()<float>() : make.template operator()<double>();
}

}  // namespace onnxc::cuda_double
