// What a matmul or a convolution may be asked to compute in. See docs/precision.md.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace onnxc::inline base {

enum class Precision : uint8_t {
  F32,
  Bf16,  // Both operands are rounded to it.
  Tf32,  // Likewise. Only a GPU has these two.
  F16,
  Int8,         // Activations of 8 bits by weights of 8 bits.
  Int7,         // The same, with weights so small that AVX2's byte products cannot saturate.
  Int8Weights,  // Activations stay floats.
  Int4Weights,  // In blocks of kInt8Block. A CPU rounds the activations to such blocks of 8 bits.
};
inline constexpr std::string_view kPrecisionNames[] = {
    "f32", "bf16", "tf32", "f16", "int8", "int7", "int8-weights", "int4-weights"};
inline std::string_view name_of(Precision precision) {
  return kPrecisionNames[static_cast<size_t>(precision)];
}

inline bool multiplies_bytes(Precision precision) {
  return precision == Precision::Int8 || precision == Precision::Int7;
}
inline bool needs_gpu(Precision precision) {
  return precision == Precision::Tf32 || precision == Precision::F16;
}
inline bool has_integer_weights(Precision precision) { return precision >= Precision::Int8; }

}  // namespace onnxc::inline base
