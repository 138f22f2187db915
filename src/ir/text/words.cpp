#include "ir/text/words.h"

#include <array>
#include <charconv>
#include <iterator>
#include <utility>

namespace onnxc::inline ir::text {
namespace {

constexpr std::string_view kUnaryWords[] = {
    "negate", "abs",  "sign",  "not",     "floor", "ceil",  "round", "sqrt", "exp",
    "expm1",  "log",  "log1p", "sigmoid", "tanh",  "erf",   "sin",   "cos",  "tan",
    "asin",   "acos", "atan",  "sinh",    "cosh",  "asinh", "acosh", "atanh"};
constexpr std::string_view kBinaryWords[] = {
    "add", "subtract", "multiply", "divide", "remainder",  "power",      "min",
    "max", "and",      "or",       "xor",    "shift_left", "shift_right"};
constexpr std::string_view kCompareWords[] = {"equal", "not_equal", "less", "less_or_equal"};
constexpr std::string_view kCombinerWords[] = {"replace", "add", "multiply", "min", "max"};
constexpr std::string_view kRoundWords[] = {"up", "down", "nearest"};
constexpr std::string_view kContainerWords[] = {"sequence", "optional", "map"};
static_assert(std::size(kUnaryWords) == static_cast<size_t>(UnaryOp::Atanh) + 1);
static_assert(std::size(kBinaryWords) == static_cast<size_t>(BinaryOp::ShiftRight) + 1);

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

bool is_named_by_its_field(Op op) {
  return op == Op::Unary || op == Op::Binary || op == Op::Compare;
}

template <size_t... kIndices>
Operation blank_operation(size_t index, std::index_sequence<kIndices...>) {
  Operation operation;
  ((index == kIndices ? void(operation.emplace<kIndices>()) : void()), ...);
  return operation;
}

}  // namespace

Words words_for(UnaryOp) { return kUnaryWords; }
Words words_for(BinaryOp) { return kBinaryWords; }
Words words_for(CompareOp) { return kCompareWords; }
Words words_for(Combiner) { return kCombinerWords; }
Words words_for(Narrowing::Round) { return kRoundWords; }
Words words_for(Container) { return kContainerWords; }

std::optional<Kind> kind_named(std::string_view word) {
  for (uint8_t number = 0; name_of(Kind{number}) != "unknown"; ++number)
    if (name_of(Kind{number}) == word) return Kind{number};
  return std::nullopt;
}

std::string_view keyword_of(const Operation& operation) {
  if (const auto* unary = std::get_if<Unary>(&operation)) return word_of(unary->op);
  if (const auto* binary = std::get_if<Binary>(&operation)) return word_of(binary->op);
  if (const auto* compare = std::get_if<Compare>(&operation)) return word_of(compare->op);
  return name_of(static_cast<Op>(operation.index()));
}

std::optional<Operation> operation_named(std::string_view keyword) {
  if (const auto op = enumerator_named<BinaryOp>(keyword)) return Binary{*op};
  if (const auto op = enumerator_named<UnaryOp>(keyword)) return Unary{*op};
  if (const auto op = enumerator_named<CompareOp>(keyword)) return Compare{*op};
  constexpr size_t kCount = std::variant_size_v<OperationVariant>;
  for (size_t index = 0; index < kCount; ++index) {
    const auto op = static_cast<Op>(index);
    if (!is_named_by_its_field(op) && name_of(op) == keyword)
      return blank_operation(index, std::make_index_sequence<kCount>());
  }
  return std::nullopt;
}

bool has_written_fields(Op op) {
  return !is_named_by_its_field(op) && op != Op::If && op != Op::Loop;
}

std::optional<double> parse_float(std::string_view word) {
  double value = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
  if (error != std::errc() || end != word.data() + word.size()) return std::nullopt;
  return value;
}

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

}  // namespace onnxc::inline ir::text
