// Moves runs of elements between a tensor of any real, integer or bool type and a few wide types.
//
// Conversions are ONNX's Cast. Floats round to nearest even. A float becomes an integer by cutting
// towards zero; NaN gives 0 and values beyond 64 bits saturate. Integers wrap into narrower ones.
// Anything but zero is true. Elements under 8 bits share bytes: threads that write one tensor must
// split it at multiples of four elements.
#pragma once

#include <cstdint>
#include <span>

#include "base/tensor/tensor.h"

namespace onnxc::inline base {

// How a value becomes an 8-bit float.
struct Narrowing {
  enum class Round : uint8_t { Up, Down, Nearest };
  bool saturate = true;
  Round exponent = Round::Up;  // For f8e8m0 only.
  bool operator==(const Narrowing&) const = default;
};

void read_row(const Tensor& tensor, int64_t first, std::span<float> row);
void read_row(const Tensor& tensor, int64_t first, std::span<double> row);
void read_row(const Tensor& tensor, int64_t first, std::span<int64_t> row);
void read_row(const Tensor& tensor, int64_t first, std::span<uint64_t> row);

template <class Wide>
Wide read_element(const Tensor& tensor, int64_t index) {
  Wide value = 0;
  read_row(tensor, index, std::span<Wide>(&value, 1));
  return value;
}

void write_row(Tensor& tensor, int64_t first, std::span<const double> row, Narrowing how = {});
void write_row(Tensor& tensor, int64_t first, std::span<const int64_t> row, Narrowing how = {});
void write_row(Tensor& tensor, int64_t first, std::span<const uint64_t> row, Narrowing how = {});

// Copies `count` elements between tensors of one type, strings and packed types included.
// `from_step` may be zero or negative.
void copy_elements(Tensor& to, int64_t to_first, const Tensor& from, int64_t from_first,
                   int64_t count, int64_t from_step = 1);

}  // namespace onnxc::inline base
