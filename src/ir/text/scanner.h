// Reads the tokens of the IR's text. Each function skips spaces and comments, but no line break.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/type.h"

namespace onnxc::inline ir::text {

class Scanner {
 public:
  explicit Scanner(std::string_view text) : text_(text) {}

  bool at_end();
  char peek();                   // 0 at the end.
  std::string_view peek_word();  // Empty unless an identifier is next.
  bool at_number();
  bool accept(std::string_view punctuation);
  bool accept_word(std::string_view word);
  void expect(std::string_view punctuation);

  std::string_view word();
  std::string_view hyphenated_word();
  std::string_view quoted();  // What stands between the quotes, with its escapes.
  int64_t integer();
  int small_integer();
  uint64_t unsigned_integer();
  double real();

  // "[a, b, c]", which may span lines.
  template <class Parse>
  auto list(const Parse& parse) {
    std::vector<decltype(parse())> items;
    expect("[");
    skip_line_breaks();
    while (!accept("]")) {
      if (!items.empty()) expect(",");
      skip_line_breaks();
      items.push_back(parse());
      skip_line_breaks();
    }
    return items;
  }

  // The value of an enum that the next word spells. `accept_keyword` moves past it.
  template <class Enum>
  std::optional<Enum> peek_keyword() {
    const auto* found = std::ranges::find(kKeywords<Enum>, peek_word());
    if (found == std::end(kKeywords<Enum>)) return std::nullopt;
    return static_cast<Enum>(found - kKeywords<Enum>);
  }
  template <class Enum>
  std::optional<Enum> accept_keyword() {
    const std::optional<Enum> value = peek_keyword<Enum>();
    if (value) word();
    return value;
  }

  bool at_statement_end();
  void skip_statement_ends();

  // Both throw Kind::BadIrText, with the line.
  [[noreturn]] void fail(std::string_view problem) const;
  [[noreturn]] void fail_expecting(std::string_view expected);

 private:
  std::string_view rest();
  std::string_view peek_while(bool (*belongs)(char));
  std::string_view take(size_t length);
  void skip_line_breaks();
  template <class Integer>
  Integer read_integer();

  std::string_view text_;
  size_t position_ = 0;
};

}  // namespace onnxc::inline ir::text
