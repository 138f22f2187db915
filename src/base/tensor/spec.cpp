#include "base/tensor/spec.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/support/diagnostic.h"
#include "base/support/text.h"
#include "base/tensor/npy.h"
#include "base/tensor/raw.h"
#include "base/tensor/rows.h"

namespace onnxc::inline base {
namespace {

struct SpecType {
  DType dtype = DType::F32;
  bool either_sign = false;  // "i8" takes -128 to 255.
  bool hexadecimal = false;  // Elements are written as their bytes.
};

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

// False if `text` is no value of the type.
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

constexpr std::string_view kBlanks = " \t\r\n";
constexpr std::string_view kExamples =
    "write a value as 2x2xf32=1,2,3,4 or 2x2xf32=@a.bin or @a.npy";

[[noreturn]] void fail(std::string message, std::string_view advice = "") {
  throw Error(
      {.kind = Kind::BadInput, .message = std::move(message), .advice = std::string(advice)});
}

std::string quote(std::string_view text) {
  constexpr size_t kLongest = 200;
  return fmt::format("'{}{}'", printable(text.substr(0, kLongest)),
                     text.size() > kLongest ? "..." : "");
}

std::string_view trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

std::string_view unquote(std::string_view text) {
  const bool quoted =
      text.size() >= 2 && text.front() == text.back() && text.find_first_of("\"'") == 0;
  return quoted ? text.substr(1, text.size() - 2) : text;
}

// Takes "2x3x" off "2x3xf32". A lone "x" stands for rank 0.
Extents take_shape(std::string_view& head, std::string_view spec) {
  Extents extents;
  if (head.starts_with('x')) head.remove_prefix(1);
  for (size_t end = head.find('x'); end != std::string_view::npos; end = head.find('x')) {
    const std::optional<int64_t> extent = parse_number<int64_t>(head.substr(0, end));
    if (!extent || *extent < 0)
      fail(fmt::format("{} in {} is not a size", quote(head.substr(0, end)), quote(spec)),
           kExamples);
    extents.push_back(*extent);
    head.remove_prefix(end + 1);
  }
  return extents;
}

Tensor parse_values(std::string_view text, const SpecType& type, Extents extents,
                    std::string_view spec) {
  const std::vector<std::string_view> values = split(text, " \t\r\n,[]");
  if (values.empty()) return Tensor::zeros(type.dtype, std::move(extents));
  const int64_t count = element_count(extents);
  if (values.size() != 1 && std::ssize(values) != count) {
    fail(fmt::format("{} has {} values, but {} needs {}", quote(spec), values.size(),
                     describe(type.dtype, extents), count));
  }
  Tensor given = Tensor::uninitialized(type.dtype, {std::ssize(values)});
  for (int64_t i = 0; i < given.size(); ++i) {
    if (parse_spec_element(values[i], type, given, i)) continue;
    fail(fmt::format("{} in {} is not a value of type {}", quote(values[i]), quote(spec),
                     name_of(type.dtype)));
  }
  Tensor tensor = Tensor::uninitialized(type.dtype, std::move(extents));
  copy_elements(tensor, 0, given, 0, count, values.size() == 1 ? 0 : 1);
  return with_clean_bools(std::move(tensor));
}

// How many rows, planes and so on start at `index`. The whole tensor does not count.
size_t brackets_at(const Extents& extents, int64_t index) {
  size_t count = 0;
  for (size_t axis = extents.size(); axis > 1 && index % extents[axis - 1] == 0; --axis) {
    index /= extents[axis - 1];
    ++count;
  }
  return count;
}

}  // namespace

std::vector<std::optional<Tensor>> SpecReader::read(std::string_view spec,
                                                    std::optional<DType> wanted) {
  spec = unquote(trim(spec));
  if (spec == "(null)" || spec == "(ignored)") return {std::nullopt};
  const size_t equals = spec.find('=');
  std::string_view head = trim(spec.substr(0, equals));
  const bool opaque_scalar = equals != std::string_view::npos && parse_spec_type(head, wanted);
  if (spec.find_first_of("@+*") == 0 && !opaque_scalar) return read_arrays(spec);
  if (spec.starts_with('&'))
    fail(quote(spec) + " asks for result storage, which onnxc does not take");
  if (equals == std::string_view::npos && head.find('x') == std::string_view::npos)
    fail(quote(spec) + " is not a tensor", kExamples);

  Extents extents = take_shape(head, spec);
  const std::optional<SpecType> type = parse_spec_type(head, wanted);
  if (!type)
    fail(fmt::format("{} in {} is not an element type", quote(head), quote(spec)), kExamples);
  if (type->dtype == DType::String)
    fail(quote(spec) + " asks for strings, which a spec cannot hold", "use a .npy or a .pb file");
  const std::string_view body =
      equals == std::string_view::npos ? "" : trim(spec.substr(equals + 1));
  // "+" also starts a number.
  const bool signed_number =
      body.find_first_not_of("0123456789eE.+-, []") == std::string_view::npos;
  if (body.starts_with('@') || (body.starts_with('+') && !signed_number))
    return {read_raw(body, type->dtype, std::move(extents))};
  return {parse_values(body, *type, std::move(extents), spec)};
}

std::vector<std::optional<Tensor>> SpecReader::read_arrays(std::string_view spec) {
  const std::string path(spec.substr(1));
  if (!path.ends_with(".npy")) {
    fail(quote(path) + " is not named as a .npy file",
         "raw bytes need a shape and a type, as in 2x2xf32=@a.bin");
  }
  ArrayFile& file = array_files_[path];
  if (file.arrays.empty()) file.arrays = read_npy(path);
  const size_t begin = spec.front() == '@' ? 0 : file.position;
  const size_t end = spec.front() == '*' ? file.arrays.size() : begin + 1;
  if (end > file.arrays.size())
    fail(fmt::format("{} has no array left: it holds {}", quote(path), file.arrays.size()));
  file.position = end;
  const auto arrays = std::span(file.arrays).subspan(begin, end - begin);
  return {arrays.begin(), arrays.end()};
}

Tensor SpecReader::read_raw(std::string_view source, DType dtype, Extents extents) {
  const std::string path(source.substr(1));
  if (path.ends_with(".npy"))
    fail(quote(path) + " is a .npy file, not raw bytes", "leave out the shape and type: @" + path);
  if (!raw_files_.contains(path)) raw_files_.emplace(path, RawFile{MappedFile::open(path)});
  RawFile& raw = raw_files_.at(path);
  const int64_t begin = source.front() == '@' ? 0 : raw.position;
  const std::string_view rest = raw.file->text().substr(begin);
  const int64_t size = byte_size(dtype, element_count(extents));
  if (size > std::ssize(rest)) {
    fail(fmt::format("{} is too short: {} needs {} bytes, and it has {}{}", quote(path),
                     describe(dtype, extents), size, rest.size(), begin > 0 ? " left" : ""));
  }
  raw.position = begin + size;
  raw.furthest = std::max(raw.furthest, raw.position);
  return from_raw_bytes(dtype, std::move(extents), rest.substr(0, size));
}

void SpecReader::finish() const {
  for (const auto& [path, raw] : raw_files_) {
    const int64_t size = std::ssize(raw.file->bytes());
    if (raw.furthest == size) continue;
    fail(fmt::format("{} is too long: it has {} bytes, and only {} are used", quote(path), size,
                     raw.furthest),
         "check the shape and the element type");
  }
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

std::string to_spec(const Tensor& tensor, int64_t max_elements) {
  std::string text;
  for (const int64_t extent : tensor.extents()) text += fmt::format("{}x", extent);
  text += spec_type_name(tensor.dtype()) + "=";
  size_t open = 0;
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const size_t brackets = brackets_at(tensor.extents(), i);
    if (i == 0) {
      open = brackets;
    } else {
      text.append(brackets, ']');
    }
    text.append(brackets, '[');
    if (i >= max_elements) {
      text += "...";
      break;
    }
    if (i > 0 && brackets == 0) text += ' ';
    text += format_spec_element(tensor, i);
  }
  return text.append(open, ']');
}

}  // namespace onnxc::inline base
