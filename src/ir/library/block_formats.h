// The formats of DequantizePacked, which store a block of numbers as small codes and their scales.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace onnxc::inline ir {

struct BlockFormat {
  std::string_view name;
  int64_t elements;  // In one block, as are the bytes.
  int64_t bytes;
  void (*decode)(std::span<const uint8_t> block, std::span<float> numbers);
};

// Throws Kind::UnsupportedType, with the names that there are.
const BlockFormat& block_format(std::string_view name);

}  // namespace onnxc::inline ir
