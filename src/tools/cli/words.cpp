// The parts of the command line's syntax that CLI11 does not know.
#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <optional>
#include <string_view>

#include "base/support/text.h"
#include "tools/cli/flags.h"
#include "tools/inputs/user_files.h"

namespace onnxc::tools::cli {
namespace {

constexpr std::string_view kFlagfile = "--flagfile";
constexpr int kMaxFlagfileDepth = 8;

Words lines_of(const std::string& path) {
  Words lines = read_lines(path);
  std::erase_if(lines, [](const std::string& line) { return line.starts_with('#'); });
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

// The SHARK suite's --report takes no value: --report-file has it, or else it is report.md.
void name_bare_report(Words& words) {
  const bool named = std::any_of(words.begin(), words.end(), [](const std::string& word) {
    return word.starts_with("--report-file");
  });
  std::error_code absent;
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (*word != "--report" || (word + 1 != words.end() && !word[1].starts_with('-') &&
                                !std::filesystem::is_directory(word[1], absent)))
      continue;
    if (named) {
      words.erase(word);
    } else {
      *word += "=report.md";
    }
    return;
  }
}

// Its --tolerance takes two words. They become one, so that DIR may follow them.
void join_tolerances(Words& words) {
  const auto flag = std::find(words.begin(), words.end(), "--tolerance");
  if (words.end() - flag < 3 || !parse_number<double>(flag[2])) return;
  flag[1] += ',' + flag[2];
  words.erase(flag + 2);
}

}  // namespace

Words normalize_words(const Words& words) {
  Words normal;
  append_words(normal, words, 0);
  // onnx-mlir has no commands, and takes its flags with one hyphen too.
  const auto flags_end = std::find(normal.begin(), normal.end(), "--");
  std::replace(normal.begin(), flags_end, std::string("-EmitLib"), std::string("--EmitLib"));
  if (std::find(normal.begin(), flags_end, "--EmitLib") != flags_end && normal.front() != "compile")
    normal.insert(normal.begin(), "compile");
  if (!normal.empty() && normal.front() == "suite") {
    name_bare_report(normal);
    join_tolerances(normal);
  }
  return normal;
}

DiagnosticsForm diagnostics_form_in(const Words& words) {
  for (size_t i = 0; i < words.size(); ++i) {
    const bool apart = i > 0 && words[i - 1] == "--diagnostics" && words[i] == "json";
    if (apart || words[i] == "--diagnostics=json") return DiagnosticsForm::Json;
  }
  return DiagnosticsForm::Text;
}

}  // namespace onnxc::tools::cli
