#include "tools/cli/console.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>

#include "base/support/posix.h"
#include "tools/cli/reports.h"

namespace onnxc::tools::cli {
namespace {

size_t count_characters(std::string_view utf8) {
  return std::count_if(utf8.begin(), utf8.end(), [](char c) { return (c & 0xc0) != 0x80; });
}

}  // namespace

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0)
    return;
  const std::string cause = last_error();
  throw Error(Kind::WriteFailed, "cannot write to standard output: " + cause);
}

void note(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

std::string format_bytes(int64_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (bytes < 1024) return fmt::format("{} B", bytes);
  if (bytes < (1 << 20)) return fmt::format("{:.1f} KB", size / 1024);
  return fmt::format("{:.1f} MB", size / (1 << 20));
}

std::string format_table(const Table& rows, std::string_view alignment) {
  std::vector<size_t> widths(alignment.size());
  for (const std::vector<std::string>& row : rows)
    for (size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], count_characters(printable(row[i])));
  std::string text;
  for (const std::vector<std::string>& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = printable(row[i]);
      const std::string padding(widths[i] - count_characters(cell), ' ');
      line += "  " + (alignment[i] == '>' ? padding + cell : cell + padding);
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return text;
}

void Reporter::error(const Error& error) const { note(text_of(error)); }

std::string Reporter::text_of(const Error& error) const {
  std::string text;
  for (const DiagnosticGroup& group : group_alike(error.diagnostics())) {
    text += form_ == DiagnosticsForm::Json ? error_record(name_of(group.first.kind), group)
                                           : render(group) + '\n';
  }
  return text;
}

void Reporter::remark(std::string_view text) const {
  note(form_ == DiagnosticsForm::Json ? note_record(text) : printable(text) + '\n');
}

void Reporter::failure(std::string_view kind, std::string_view message,
                       std::string_view advice) const {
  const DiagnosticGroup group = {{.message = std::string(message), .advice = std::string(advice)}};
  note(form_ == DiagnosticsForm::Json
           ? error_record(kind, group)
           : fmt::format("error[{}]: {}\n  {}\n", kind, printable(message), advice));
}

}  // namespace onnxc::tools::cli
