#include "ir/text/literals.h"

#include <fmt/core.h>

#include <array>
#include <charconv>

#include "base/support/text.h"
#include "base/tensor/raw.h"
#include "base/tensor/rows.h"

namespace onnxc::inline ir::text {
namespace {

constexpr int64_t kMaxListedElements = 64;
constexpr int64_t kMaxRepeatedElements = int64_t{1} << 24;
constexpr size_t kMaxReadableString = 1024;

constexpr std::string_view kBase64Digits =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
constexpr uint8_t kNotADigit = 0xff;
constexpr auto kBase64Values = [] {
  std::array<uint8_t, 256> values{};
  values.fill(kNotADigit);
  for (size_t i = 0; i < kBase64Digits.size(); ++i)
    values[static_cast<uint8_t>(kBase64Digits[i])] = static_cast<uint8_t>(i);
  return values;
}();

// Without padding.
std::string to_base64(std::string_view bytes) {
  std::string digits(((bytes.size() * 8) + 5) / 6, '\0');
  char* next = digits.data();
  uint32_t bits = 0;
  int count = 0;
  for (const char byte : bytes) {
    bits = (bits << 8) | static_cast<uint8_t>(byte);
    for (count += 8; count >= 6; count -= 6) *next++ = kBase64Digits[(bits >> (count - 6)) & 63];
  }
  if (count > 0) *next = kBase64Digits[(bits << (6 - count)) & 63];
  return digits;
}

std::optional<std::string> from_base64(std::string_view digits) {
  std::string bytes(digits.size() * 6 / 8, '\0');
  char* next = bytes.data();
  uint32_t bits = 0;
  int count = 0;
  for (const char digit : digits) {
    const uint8_t value = kBase64Values[static_cast<uint8_t>(digit)];
    if (value == kNotADigit) return std::nullopt;
    bits = (bits << 6) | value;
    count += 6;
    if (count >= 8) {
      count -= 8;
      *next++ = static_cast<char>(bits >> count);
    }
  }
  return bytes;
}

bool holds_integers(DType dtype) { return is_integer(dtype) || dtype == DType::Bool; }

std::string parse_base64(Scanner& in) {
  std::optional<std::string> bytes = from_base64(in.quoted());
  if (!bytes) in.fail("a base64 string has a character that is no digit");
  return std::move(*bytes);
}

// Nothing where digits cannot give the same bits back, as with a NaN's payload.
std::optional<std::string> print_floats(const Tensor& tensor) {
  std::vector<double> read_back;
  std::string text = print_list(tensor.to_floats(), [&](double value) {
    std::string word = tensor.dtype() == DType::F64 ? fmt::format("{}", value)
                                                    : fmt::format("{}", static_cast<float>(value));
    read_back.push_back(parse_number<double>(word).value_or(0));
    return word;
  });
  if (Tensor::of_floats(tensor.dtype(), tensor.extents(), read_back) != tensor) return std::nullopt;
  return text;
}

std::string print_integers(const Tensor& tensor) {
  return print_list(tensor.to_integers(), [&](int64_t value) {
    return tensor.dtype() == DType::U64 ? std::to_string(static_cast<uint64_t>(value))
                                        : std::to_string(value);
  });
}

std::string print_elements(const Tensor& tensor) {
  if (tensor.dtype() == DType::String)
    return print_list(tensor.elements<std::string>(), print_string);
  if (tensor.size() <= kMaxListedElements) {
    if (holds_integers(tensor.dtype())) return print_integers(tensor);
    if (is_float(tensor.dtype()))
      if (std::optional<std::string> text = print_floats(tensor)) return std::move(*text);
  }
  return print_base64(
      {reinterpret_cast<const char*>(tensor.bytes()), static_cast<size_t>(tensor.byte_size())});
}

// A list of `count` elements, or one element alone.
template <class Parse>
auto parse_elements(Scanner& in, int64_t count, const Parse& parse) {
  auto elements = in.peek() == '[' ? in.list(parse) : std::vector{parse()};
  if (std::ssize(elements) != count)
    in.fail(fmt::format("expected {} elements, found {}", count, elements.size()));
  return elements;
}

Tensor parse_listed(Scanner& in, DType dtype, const Extents& extents) {
  const int64_t count = element_count(extents);
  if (dtype == DType::String)
    return Tensor::of_strings(extents, parse_elements(in, count, [&] { return parse_string(in); }));
  if (is_float(dtype))
    return Tensor::of_floats(dtype, extents, parse_elements(in, count, [&] { return in.real(); }));
  if (!holds_integers(dtype)) in.fail_expecting("base64");
  return Tensor::of_integers(
      dtype, extents, parse_elements(in, count, [&] {
        return dtype == DType::U64 ? static_cast<int64_t>(in.unsigned_integer()) : in.integer();
      }));
}

Tensor parse_bytes(Scanner& in, DType dtype, const Extents& extents) {
  const std::string bytes = parse_base64(in);
  const int64_t expected = byte_size(dtype, element_count(extents));
  if (std::ssize(bytes) != expected)
    in.fail(fmt::format("expected {} bytes, found {}", expected, bytes.size()));
  return from_raw_bytes(dtype, extents, bytes);
}

}  // namespace

std::string print_base64(std::string_view bytes) { return "base64\"" + to_base64(bytes) + '"'; }

std::string print_string(std::string_view bytes) {
  if (bytes.size() > kMaxReadableString) return print_base64(bytes);
  std::string escaped;
  for (const char c : bytes) {
    if (c == '"' || c == '\\') {
      escaped += fmt::format("\\x{:02x}", static_cast<int>(c));
    } else {
      escaped += c;
    }
  }
  return '"' + printable(escaped) + '"';
}

bool at_string(Scanner& in) { return in.peek() == '"' || in.peek_word() == "base64"; }

std::string parse_string(Scanner& in) {
  if (in.accept_word("base64")) return parse_base64(in);
  constexpr size_t kEscapeLength = 4;
  std::string bytes;
  for (std::string_view rest = in.quoted(); !rest.empty();) {
    if (rest.front() != '\\') {
      bytes += rest.front();
      rest.remove_prefix(1);
      continue;
    }
    uint8_t byte = 0;
    if (rest.size() < kEscapeLength || rest[1] != 'x' ||
        std::from_chars(&rest[2], rest.data() + kEscapeLength, byte, 16).ptr !=
            rest.data() + kEscapeLength)
      in.fail("a backslash must be followed by x and two hexadecimal digits");
    bytes += static_cast<char>(byte);
    rest.remove_prefix(kEscapeLength);
  }
  return bytes;
}

std::string print_tensor(const Tensor& tensor, bool whole) {
  const bool elide = !whole && tensor.size() > kMaxListedElements;
  return describe(tensor.dtype(), tensor.extents()) + ' ' +
         (elide ? std::string(kElided) : print_elements(tensor));
}

Kind parse_kind(Scanner& in) {
  const std::string_view word = in.hyphenated_word();
  for (uint8_t number = 0; name_of(Kind{number}) != "unknown"; ++number)
    if (name_of(Kind{number}) == word) return Kind{number};
  in.fail("unknown kind of error");
}

DType parse_dtype(Scanner& in) {
  const std::optional<DType> dtype = dtype_from_name(in.peek_word());
  if (!dtype) in.fail_expecting("an element type");
  in.word();
  return *dtype;
}

Tensor parse_tensor(Scanner& in) {
  const DType dtype = parse_dtype(in);
  const Extents extents = in.list([&] { return in.integer(); });
  const int64_t count = element_count(extents);
  if (in.accept(kElided)) in.fail("the elements of a constant were left out when it was printed");
  if (dtype != DType::String && in.accept_word("base64")) return parse_bytes(in, dtype, extents);
  if (in.peek() == '[') return parse_listed(in, dtype, extents);
  if (count > kMaxRepeatedElements) in.fail("too many elements to repeat one for");
  const Tensor element = parse_listed(in, dtype, {});
  Tensor repeated = Tensor::uninitialized(dtype, extents);
  copy_elements(repeated, 0, element, 0, count, 0);
  return repeated;
}

}  // namespace onnxc::inline ir::text
