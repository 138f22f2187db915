// Single elements as they are stored, at any address.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace onnxc::inline base {

static_assert(std::endian::native == std::endian::little, "tensors are used as files store them");

template <class T>
T load_element(const std::byte* data, int64_t index) {
  T value;
  std::memcpy(&value, data + (index * static_cast<int64_t>(sizeof(T))), sizeof(T));
  return value;
}

template <class T>
void store_element(std::byte* data, int64_t index, T value) {
  std::memcpy(data + (index * static_cast<int64_t>(sizeof(T))), &value, sizeof(T));
}

// The code of an element of 2, 4, 6, 8 or 16 bits. Each lies within two bytes.
inline uint32_t load_code(const std::byte* data, int bits, int64_t index) {
  const std::byte* first = data + (index * bits / 8);
  const auto shift = static_cast<int>(index * bits % 8);
  auto window = static_cast<uint32_t>(first[0]);
  if (shift + bits > 8) window |= static_cast<uint32_t>(first[1]) << 8;
  return (window >> shift) & ((1U << bits) - 1);
}

// Stores the low `bits` of `code`, and keeps the neighbours.
inline void store_code(std::byte* data, int bits, int64_t index, uint32_t code) {
  std::byte* first = data + (index * bits / 8);
  const auto shift = static_cast<int>(index * bits % 8);
  const uint32_t mask = ((1U << bits) - 1) << shift;
  const uint32_t window = (code << shift) & mask;
  first[0] = (first[0] & static_cast<std::byte>(~mask)) | static_cast<std::byte>(window);
  if (shift + bits > 8)
    first[1] =
        (first[1] & static_cast<std::byte>(~mask >> 8)) | static_cast<std::byte>(window >> 8);
}

}  // namespace onnxc::inline base
