#include "base/tensor/rows.h"

#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <string>
#include <type_traits>

#include "base/support/checked.h"
#include "base/support/memory.h"
#include "base/tensor/bits.h"
#include "base/tensor/small_float.h"

namespace onnxc::inline base {
namespace {

template <class To>
To cut_towards_zero(double value) {
  if (std::abs(value) < 0x1p63) return static_cast<To>(static_cast<int64_t>(value));
  if (std::isnan(value)) return 0;
  if (value < 0) return static_cast<To>(std::numeric_limits<int64_t>::min());
  if constexpr (std::is_same_v<To, uint64_t>) {
    return value < 0x1p64 ? static_cast<To>(value) : std::numeric_limits<To>::max();
  } else {
    return static_cast<To>(std::numeric_limits<int64_t>::max());
  }
}

template <class To, class From>
To convert(From value) {
  if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    return cut_towards_zero<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

// Calls `visit` with a value of the C++ type that stores `dtype`. False if there is no such type.
template <class Visit>
bool visit_native(DType dtype, const Visit& visit) {
  const auto as = [&](DType candidate, auto stored) {
    if (dtype == candidate) visit(stored);
    return dtype == candidate;
  };
  return as(DType::F32, float{}) || as(DType::I64, int64_t{}) || as(DType::F64, double{}) ||
         as(DType::I32, int32_t{}) || as(DType::U8, uint8_t{}) || as(DType::I8, int8_t{}) ||
         as(DType::U16, uint16_t{}) || as(DType::I16, int16_t{}) || as(DType::U32, uint32_t{}) ||
         as(DType::U64, uint64_t{});
}

bool contains(const Tensor& tensor, int64_t first, int64_t count) {
  return first >= 0 && count >= 0 && count <= tensor.size() - first;
}

template <class Wide>
void read_codes(DType dtype, const std::byte* data, int64_t first, std::span<Wide> row) {
  const int bits = bit_width(dtype);
  if (is_float(dtype)) {
    for (Wide& value : row)
      value = convert<Wide>(decode_small_float(dtype, load_code(data, bits, first++)));
    return;
  }
  ONNXC_CHECK(is_integer(dtype));
  const int64_t sign = is_signed_integer(dtype) ? int64_t{1} << (bits - 1) : 0;
  for (Wide& value : row) value = convert<Wide>((load_code(data, bits, first++) ^ sign) - sign);
}

template <class Wide>
void write_codes(DType dtype, std::byte* data, int64_t first, std::span<const Wide> row,
                 Narrowing how) {
  const int bits = bit_width(dtype);
  if (is_float(dtype)) {
    for (const Wide value : row)
      store_code(data, bits, first++, encode_small_float(dtype, convert<double>(value), how));
    return;
  }
  ONNXC_CHECK(is_integer(dtype));
  for (const Wide value : row) store_code(data, bits, first++, convert<uint32_t>(value));
}

template <class Stored, class Wide>
void read_native(const std::byte* data, int64_t first, std::span<Wide> row) {
  for (Wide& value : row) value = convert<Wide>(load_element<Stored>(data, first++));
}

template <class Stored, class Wide>
void write_native(std::byte* data, int64_t first, std::span<const Wide> row) {
  for (const Wide value : row) store_element(data, first++, convert<Stored>(value));
}

template <class Wide>
void read_as(const Tensor& tensor, int64_t first, std::span<Wide> row) {
  if (row.empty()) return;
  ONNXC_CHECK(contains(tensor, first, std::ssize(row)));
  const std::byte* data = tensor.bytes();
  const auto read = [&]<class Stored>(Stored) { read_native<Stored>(data, first, row); };
  if (tensor.dtype() == DType::Bool) {
    for (Wide& value : row) value = data[first++] != std::byte{0} ? 1 : 0;
  } else if (!visit_native(tensor.dtype(), read)) {
    read_codes(tensor.dtype(), data, first, row);
  }
}

template <class Wide>
void write_from(Tensor& tensor, int64_t first, std::span<const Wide> row, Narrowing how) {
  if (row.empty()) return;
  ONNXC_CHECK(contains(tensor, first, std::ssize(row)));
  std::byte* data = tensor.mutable_bytes();
  const auto write = [&]<class Stored>(Stored) { write_native<Stored>(data, first, row); };
  if (tensor.dtype() == DType::Bool) {
    for (const Wide value : row) data[first++] = static_cast<std::byte>(value != 0);
  } else if (!visit_native(tensor.dtype(), write)) {
    write_codes(tensor.dtype(), data, first, row, how);
  }
}

template <class Word>
void copy_words(std::byte* to, const std::byte* from, int64_t count, int64_t from_step) {
  if (from_step == 0) {
    const auto word = load_element<Word>(from, 0);
    for (int64_t i = 0; i < count; ++i) store_element(to, i, word);
    return;
  }
  for (int64_t i = 0; i < count; ++i) store_element(to, i, load_element<Word>(from, i * from_step));
}

void copy_bytes(std::byte* to, const std::byte* from, int64_t element_bytes, int64_t count,
                int64_t from_step) {
  if (from_step == 1) {
    std::memmove(to, from, count * element_bytes);
  } else if (element_bytes == 4) {
    copy_words<uint32_t>(to, from, count, from_step);
  } else if (element_bytes == 8) {
    copy_words<uint64_t>(to, from, count, from_step);
  } else if (element_bytes == 2) {
    copy_words<uint16_t>(to, from, count, from_step);
  } else if (element_bytes == 1) {
    copy_words<uint8_t>(to, from, count, from_step);
  } else {
    copy_words<std::array<uint64_t, 2>>(to, from, count, from_step);
  }
}

}  // namespace

void read_row(const Tensor& tensor, int64_t first, std::span<float> row) {
  read_as(tensor, first, row);
}
void read_row(const Tensor& tensor, int64_t first, std::span<double> row) {
  read_as(tensor, first, row);
}
void read_row(const Tensor& tensor, int64_t first, std::span<int64_t> row) {
  read_as(tensor, first, row);
}
void read_row(const Tensor& tensor, int64_t first, std::span<uint64_t> row) {
  read_as(tensor, first, row);
}

void write_row(Tensor& tensor, int64_t first, std::span<const double> row, Narrowing how) {
  write_from(tensor, first, row, how);
}
void write_row(Tensor& tensor, int64_t first, std::span<const int64_t> row, Narrowing how) {
  write_from(tensor, first, row, how);
}
void write_row(Tensor& tensor, int64_t first, std::span<const uint64_t> row, Narrowing how) {
  write_from(tensor, first, row, how);
}

void copy_elements(Tensor& to, int64_t to_first, const Tensor& from, int64_t from_first,
                   int64_t count, int64_t from_step) {
  if (count == 0) return;
  ONNXC_CHECK(to.dtype() == from.dtype() && contains(to, to_first, count));
  const int64_t from_last = saturating_add(from_first, saturating_multiply(count - 1, from_step));
  ONNXC_CHECK(contains(from, from_first, 1) && contains(from, from_last, 1));
  const int bits = bit_width(to.dtype());
  if (to.dtype() == DType::String) {
    for (int64_t i = 0; i < count; ++i) {
      const std::string& text = from.elements<std::string>()[from_first + (i * from_step)];
      const MemoryClaim claim(std::ssize(text));
      to.mutable_elements<std::string>()[to_first + i] = text;
    }
  } else if (bits < 8) {
    for (int64_t i = 0; i < count; ++i) {
      store_code(to.mutable_bytes(), bits, to_first + i,
                 load_code(from.bytes(), bits, from_first + (i * from_step)));
    }
  } else {
    const int64_t bytes = bits / 8;
    copy_bytes(to.mutable_bytes() + (to_first * bytes), from.bytes() + (from_first * bytes), bytes,
               count, from_step);
  }
}

}  // namespace onnxc::inline base
