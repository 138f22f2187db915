#include "cli/words.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <string_view>

#include "cli/arguments.h"
#include "support/file.h"
#include "support/text.h"

namespace onnxc::cli {
namespace {

using Words = std::vector<std::string>;

constexpr std::string_view kFlagfile = "--flagfile";
constexpr int kMaxFlagfileDepth = 8;

Words lines_of(const std::string& path) {
  constexpr std::string_view kSpace = " \t";
  const auto file = MappedFile::read(path);
  Words lines;
  for (const std::string_view line : split(file->text(), "\r\n")) {
    const size_t first = line.find_first_not_of(kSpace);
    if (first == std::string_view::npos || line[first] == '#') continue;
    lines.emplace_back(line.substr(first, line.find_last_not_of(kSpace) + 1 - first));
  }
  return lines;
}

void append_word(Words& normal, std::string word) {
  const size_t name_size = word.starts_with("--") ? std::min(word.find('='), word.size()) : 0;
  std::replace(word.begin(), word.begin() + static_cast<ptrdiff_t>(name_size), '_', '-');
  const bool empty_value = name_size != 0 && name_size + 1 == word.size();
  if (empty_value) word.pop_back();
  normal.push_back(std::move(word));
  if (empty_value) normal.emplace_back();
}

void append_words(Words& normal, const Words& words, int depth) {
  if (depth > kMaxFlagfileDepth) throw UsageError("a --flagfile includes itself");
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (*word == "--") {
      normal.insert(normal.end(), word, words.end());
      return;
    }
    if (*word == kFlagfile && word + 1 != words.end()) {
      append_words(normal, lines_of(*++word), depth + 1);
    } else if (word->starts_with(fmt::format("{}=", kFlagfile))) {
      append_words(normal, lines_of(word->substr(kFlagfile.size() + 1)), depth + 1);
    } else {
      append_word(normal, *word);
    }
  }
}

// The sizes after the last '=', since the name before it may hold anything.
std::optional<std::pair<std::string, Extents>> parse_named_sizes(std::string_view text) {
  const size_t equals = text.rfind('=');
  if (equals == std::string_view::npos || equals == 0) return std::nullopt;
  const std::string_view list = text.substr(equals + 1);
  Extents sizes;
  for (const std::string_view digits : split(list, "x"))
    sizes.push_back(parse_number<int64_t>(digits).value_or(-1));
  const bool complete =
      list.empty() || std::count(list.begin(), list.end(), 'x') < std::ssize(sizes);
  if (!complete || std::any_of(sizes.begin(), sizes.end(), [](int64_t size) { return size < 0; }))
    return std::nullopt;
  return std::pair{std::string(text.substr(0, equals)), sizes};
}

}  // namespace

Words normalize_words(const Words& words) {
  Words normal;
  append_words(normal, words, 0);
  return normal;
}

DiagnosticsForm diagnostics_form_in(const Words& words) {
  for (size_t i = 0; i < words.size(); ++i) {
    const bool apart = i > 0 && words[i - 1] == "--diagnostics" && words[i] == "json";
    if (apart || words[i] == "--diagnostics=json") return DiagnosticsForm::Json;
  }
  return DiagnosticsForm::Text;
}

std::pair<std::string, Extents> parse_shape(const std::string& text) {
  if (const auto shape = parse_named_sizes(text)) return *shape;
  throw UsageError(fmt::format("--shape takes the form NAME=1x3x224x224, not '{}'", text));
}

std::pair<std::string, int64_t> parse_dim(const std::string& text) {
  const auto dim = parse_named_sizes(text);
  if (dim && dim->second.size() == 1) return {dim->first, dim->second.front()};
  throw UsageError(fmt::format("--dim takes the form NAME=8, not '{}'", text));
}

}  // namespace onnxc::cli
