// Weights that are a constant Dequantize, as every target finds them before it packs them its way.
#pragma once

#include <cstdint>
#include <optional>

#include "base/tensor/tensor.h"

namespace onnxc::codegen {

// A matrix within the result of a Dequantize, from its first element on.
struct QuantisedMatrix {
  int bits = 8;  // 8, 4 or 2.
  // So many steps of depth in a row share a scale and a zero point. It divides the depth, and its
  // values fill whole 32-bit words.
  int64_t group = 1;
  std::optional<float> shared_zero_point;  // As QuantisedElements gives it.
  int64_t depth = 0;
  int64_t depth_stride = 0;
  int64_t columns = 0;
  int64_t column_stride = 0;

  int64_t element(int64_t column, int64_t step) const {
    return (column * column_stride) + (step * depth_stride);
  }
};

// Signed values and their zero points are stored with this added.
inline int64_t sign_offset(DType dtype) {
  return is_signed_integer(dtype) ? int64_t{1} << (bit_width(dtype) - 1) : 0;
}

// The operands of a Dequantize, by the elements of its result, and without a sign.
class QuantisedElements {
 public:
  QuantisedElements(Tensor values, Tensor zero_points, Tensor scales);

  uint32_t value(int64_t element) const {
    const auto byte = static_cast<uint32_t>(bytes_[element * bits_ / 8]);
    return ((byte >> (element * bits_ % 8)) & ((1U << bits_) - 1)) ^ offset_;
  }
  float zero_point(int64_t element) const;
  float scale(int64_t element) const;

 private:
  float broadcast_element(const Tensor& parameter, int64_t element) const;

  Tensor values_;
  Tensor zero_points_;
  Tensor scales_;
  const std::byte* bytes_;
  int bits_;
  uint32_t offset_;
};

}  // namespace onnxc::codegen
