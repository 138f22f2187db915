#include "ir/text/scanner.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "base/support/diagnostic.h"
#include "base/support/text.h"

namespace onnxc::inline ir::text {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_in_word(char c) {
  return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

}  // namespace

std::string_view Scanner::rest() {
  position_ = std::min(text_.find_first_not_of(" \t\r", position_), text_.size());
  if (text_.substr(position_).starts_with('#'))
    position_ = std::min(text_.find('\n', position_), text_.size());
  return text_.substr(position_);
}

std::string_view Scanner::peek_while(bool (*belongs)(char)) {
  const std::string_view text = rest();
  return text.substr(0, std::find_if_not(text.begin(), text.end(), belongs) - text.begin());
}

std::string_view Scanner::take(size_t length) {
  position_ += length;
  return text_.substr(position_ - length, length);
}

bool Scanner::at_end() { return rest().empty(); }

char Scanner::peek() { return at_end() ? '\0' : text_[position_]; }

std::string_view Scanner::peek_word() { return is_digit(peek()) ? "" : peek_while(is_in_word); }

bool Scanner::at_number() {
  const std::string_view text = rest();
  const size_t first = text.starts_with('-') ? 1 : 0;
  return first < text.size() && is_digit(text[first]);
}

bool Scanner::accept(std::string_view punctuation) {
  if (!rest().starts_with(punctuation)) return false;
  take(punctuation.size());
  return true;
}

bool Scanner::accept_word(std::string_view word) { return peek_word() == word && accept(word); }

void Scanner::expect(std::string_view punctuation) {
  if (!accept(punctuation)) fail_expecting(fmt::format("'{}'", punctuation));
}

std::string_view Scanner::word() {
  const size_t length = peek_word().size();
  if (length == 0) fail_expecting("a name");
  return take(length);
}

std::string_view Scanner::hyphenated_word() {
  return take(peek_while([](char c) { return is_in_word(c) || c == '-'; }).size());
}

std::string_view Scanner::quoted() {
  expect("\"");
  const size_t end = text_.find('"', position_);
  if (end == std::string_view::npos) fail("a string has no closing quote");
  const std::string_view contents = take(end - position_);
  take(1);
  return contents;
}

template <class Integer>
Integer Scanner::read_integer() {
  const std::string_view text = rest();
  Integer value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc::result_out_of_range) fail("an integer is out of range");
  if (error != std::errc()) fail_expecting("an integer");
  take(end - text.data());
  return value;
}

int64_t Scanner::integer() { return read_integer<int64_t>(); }
int Scanner::small_integer() { return read_integer<int>(); }
uint64_t Scanner::unsigned_integer() { return read_integer<uint64_t>(); }

double Scanner::real() {
  const std::string_view word =
      peek_while([](char c) { return is_in_word(c) || c == '.' || c == '-' || c == '+'; });
  const std::optional<double> value = parse_number<double>(word);
  if (!value) fail_expecting("a number");
  take(word.size());
  return *value;
}

void Scanner::skip_line_breaks() {
  while (peek() == '\n') take(1);
}

bool Scanner::at_statement_end() {
  return at_end() || peek() == '\n' || peek() == ';' || peek() == '}';
}

void Scanner::skip_statement_ends() {
  while (peek() == '\n' || peek() == ';') take(1);
}

void Scanner::fail(std::string_view problem) const {
  const std::string_view before = text_.substr(0, position_);
  const auto line = 1 + std::count(before.begin(), before.end(), '\n');
  throw Error(Kind::BadIrText, fmt::format("line {}: {}", line, problem));
}

void Scanner::fail_expecting(std::string_view expected) {
  constexpr size_t kShownLength = 24;
  std::string_view found = rest().substr(0, kShownLength);
  found = found.substr(0, found.find_first_of("\n;"));
  fail(fmt::format("expected {}, found {}", expected,
                   found.empty() ? "the end of the statement" : fmt::format("'{}'", found)));
}

}  // namespace onnxc::inline ir::text
