#include "tools/cli/formatting.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/support/diagnostic.h"

namespace onnxc::tools::cli {
namespace {

size_t count_characters(std::string_view utf8) {
  return std::count_if(utf8.begin(), utf8.end(), [](char c) { return (c & 0xc0) != 0x80; });
}

}  // namespace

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

}  // namespace onnxc::tools::cli
