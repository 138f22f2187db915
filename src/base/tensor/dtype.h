// Element types. The numbers are those of ONNX's TensorProto.DataType.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace onnxc::inline base {

enum class DType : uint8_t {
  F32 = 1,
  U8 = 2,
  I8 = 3,
  U16 = 4,
  I16 = 5,
  I32 = 6,
  I64 = 7,
  String = 8,
  Bool = 9,
  F16 = 10,
  F64 = 11,
  U32 = 12,
  U64 = 13,
  C64 = 14,
  C128 = 15,
  BF16 = 16,
  F8E4M3FN = 17,
  F8E4M3FNUZ = 18,
  F8E5M2 = 19,
  F8E5M2FNUZ = 20,
  U4 = 21,
  I4 = 22,
  F4E2M1 = 23,
  F8E8M0 = 24,
  U2 = 25,
  I2 = 26,
  F6E2M3 = 27,
  F6E3M2 = 28,
};

std::optional<DType> dtype_from_onnx(int64_t number);
std::optional<DType> dtype_from_name(std::string_view name);
std::string_view name_of(DType dtype);  // The enumerator in lower case: "f32", "u8", "bool".

int bit_width(DType dtype);    // Of one stored element. A bool takes 8, a string a std::string.
bool is_float(DType dtype);    // Real floats of any width.
bool is_integer(DType dtype);  // Signed or not; bool is no integer.
bool is_signed_integer(DType dtype);

// Bytes that `count` elements take; those under 8 bits are packed. Throws on overflow.
int64_t byte_size(DType dtype, int64_t count);

}  // namespace onnxc::inline base
