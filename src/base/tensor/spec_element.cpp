#include "base/tensor/spec_element.h"

#include <fmt/core.h>

#include <array>
#include <utility>

#include "base/support/diagnostic.h"
#include "base/support/text.h"
#include "base/tensor/raw.h"
#include "base/tensor/rows.h"

namespace onnxc::inline base {
namespace {

// Where IREE's name is not onnxc's, apart from the unsigned integers.
constexpr auto kIreeNames = std::to_array<std::pair<DType, std::string_view>>({
    {DType::Bool, "i1"},
    {DType::C64, "cf64"},
    {DType::C128, "cf128"},
    {DType::F8E4M3FN, "f8E4M3FN"},
    {DType::F8E4M3FNUZ, "f8E4M3FNUZ"},
    {DType::F8E5M2, "f8E5M2"},
    {DType::F8E5M2FNUZ, "f8E5M2FNUZ"},
    {DType::F8E8M0, "f8E8M0FNU"},
});

bool is_complex(DType dtype) { return dtype == DType::C64 || dtype == DType::C128; }

std::optional<DType> named_dtype(std::string_view name) {
  for (const auto& [dtype, iree_name] : kIreeNames)
    if (name == iree_name) return dtype;
  if (name.starts_with("si")) return dtype_from_name(name.substr(1));
  if (name.starts_with("ui")) return dtype_from_name(fmt::format("u{}", name.substr(2)));
  return dtype_from_name(name);
}

std::optional<SpecType> opaque_type(std::string_view bits, std::optional<DType> wanted) {
  std::optional<DType> dtype = dtype_from_name(fmt::format("u{}", bits));
  if (wanted && wanted != DType::String && parse_number<int>(bits) == bit_width(*wanted))
    dtype = wanted;
  if (!dtype || bit_width(*dtype) < 8) return std::nullopt;
  return SpecType{.dtype = *dtype, .hexadecimal = true};
}

// Negative values come in two's complement.
std::optional<uint64_t> parse_integer(std::string_view text, const SpecType& type) {
  if (type.dtype == DType::Bool && (text == "true" || text == "false")) return text == "true";
  const bool negative = text.starts_with('-');
  text.remove_prefix(negative ? 1 : 0);
  const std::optional<uint64_t> magnitude = text.starts_with("0x") || text.starts_with("0X")
                                                ? parse_number<uint64_t>(text.substr(2), 16)
                                                : parse_number<uint64_t>(text);
  const int bits = type.dtype == DType::Bool ? 1 : bit_width(type.dtype);
  const uint64_t half = uint64_t{1} << (bits - 1);
  const bool is_signed = is_signed_integer(type.dtype);
  const uint64_t most_negative = is_signed || type.either_sign ? half : 0;
  const uint64_t most_positive = half - 1 + (!is_signed || type.either_sign ? half : 0);
  if (!magnitude || *magnitude > (negative ? most_negative : most_positive)) return std::nullopt;
  return negative ? 0 - *magnitude : *magnitude;
}

bool parse_bytes(std::string_view text, Tensor& tensor, int64_t index) {
  const int64_t size = byte_size(tensor.dtype(), 1);
  if (std::ssize(text) != 2 * size) return false;
  for (int64_t i = 0; i < size; ++i) {
    const std::optional<uint8_t> byte = parse_number<uint8_t>(text.substr(2 * i, 2), 16);
    if (!byte) return false;
    tensor.mutable_bytes()[(index * size) + i] = static_cast<std::byte>(*byte);
  }
  return true;
}

std::string format_bytes(const Tensor& tensor, int64_t index) {
  const int64_t size = byte_size(tensor.dtype(), 1);
  std::string text;
  for (const char byte : raw_bytes(tensor).substr(index * size, size))
    text += fmt::format("{:02X}", static_cast<uint8_t>(byte));
  return text;
}

}  // namespace

std::optional<SpecType> parse_spec_type(std::string_view name, std::optional<DType> wanted) {
  if (name.starts_with('*')) return opaque_type(name.substr(1), wanted);
  const std::optional<DType> dtype = named_dtype(name);
  if (!dtype) return std::nullopt;
  const bool either_sign = name.starts_with('i') && is_integer(*dtype);
  const bool as_wanted =
      either_sign && wanted && is_integer(*wanted) && bit_width(*wanted) == bit_width(*dtype);
  return SpecType{as_wanted ? *wanted : *dtype, either_sign, is_complex(*dtype)};
}

std::string spec_type_name(DType dtype) {
  for (const auto& [known, iree_name] : kIreeNames)
    if (dtype == known) return std::string(iree_name);
  if (is_integer(dtype) && !is_signed_integer(dtype)) return fmt::format("ui{}", bit_width(dtype));
  return std::string(name_of(dtype));
}

bool parse_spec_element(std::string_view text, const SpecType& type, Tensor& tensor,
                        int64_t index) {
  if (type.hexadecimal) return parse_bytes(text, tensor, index);
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  if (is_float(type.dtype)) {
    constexpr Narrowing kNearest = {.saturate = false, .exponent = Narrowing::Round::Nearest};
    const std::optional<double> value = parse_number<double>(text);
    if (value) write_row(tensor, index, std::span(&*value, 1), kNearest);
    return value.has_value();
  }
  const std::optional<uint64_t> value = parse_integer(text, type);
  if (value) write_row(tensor, index, std::span(&*value, 1));
  return value.has_value();
}

std::string format_spec_element(const Tensor& tensor, int64_t index) {
  const DType dtype = tensor.dtype();
  if (dtype == DType::String)
    return fmt::format("\"{}\"", printable(tensor.elements<std::string>()[index]));
  if (is_float(dtype)) return fmt::format("{:G}", read_element<double>(tensor, index));
  if (is_signed_integer(dtype)) return std::to_string(read_element<int64_t>(tensor, index));
  if (is_integer(dtype)) return std::to_string(read_element<uint64_t>(tensor, index));
  return format_bytes(tensor, index);
}

}  // namespace onnxc::inline base
