// The spellings that the printer and the parser share.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "ir/primitive.h"

namespace onnxc::inline ir::text {

// In the order of the enumerators. The argument only picks the enum.
using Words = std::span<const std::string_view>;
Words words_for(UnaryOp);
Words words_for(BinaryOp);
Words words_for(CompareOp);
Words words_for(Combiner);
Words words_for(Narrowing::Round);
Words words_for(Container);

template <class Enum>
std::string_view word_of(Enum value) {
  return words_for(value)[static_cast<size_t>(value)];
}

template <class Enum>
std::optional<Enum> enumerator_named(std::string_view word) {
  const Words words = words_for(Enum{});
  for (size_t i = 0; i < words.size(); ++i)
    if (words[i] == word) return static_cast<Enum>(i);
  return std::nullopt;
}

std::optional<Kind> kind_named(std::string_view word);

// Element-wise operations go by the name of their `op` field.
std::string_view keyword_of(const Operation& operation);
std::optional<Operation> operation_named(std::string_view keyword);  // Its other fields are blank.

// Whether the operation has fields to write out, besides its keyword and its regions.
bool has_written_fields(Op op);

std::optional<double> parse_float(std::string_view word);

// Without padding.
std::string to_base64(std::string_view bytes);
std::optional<std::string> from_base64(std::string_view digits);

}  // namespace onnxc::inline ir::text
