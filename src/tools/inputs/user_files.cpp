#include "tools/inputs/user_files.h"

#include <re2/re2.h>

#include <algorithm>
#include <string_view>

#include "base/support/text.h"

namespace onnxc::tools {

namespace fs = std::filesystem;

std::vector<std::string> read_lines(const std::string& path) {
  // Web pages bring no-break and zero-width spaces along, and joined files their marks.
  static const RE2 kTrimmed(R"([\s\pZ\x{200b}\x{feff}]*(.*?)[\s\pZ\x{200b}\x{feff}]*)");
  const std::string text = read_text_file(path);
  std::vector<std::string> lines;
  for (const std::string_view line : split(text, "\r\n"))
    if (std::string kept; RE2::FullMatch(line, kTrimmed, &kept) && !kept.empty())
      lines.push_back(kept);
  return lines;
}

bool is_folder(const fs::path& path) {
  std::error_code absent;
  return fs::is_directory(path, absent);
}

std::vector<fs::path> visible_in(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator each(folder, error), end; !error && each != end;
       each.increment(error)) {
    const std::string name = each->path().filename();
    if (!name.starts_with('.') && name != "__MACOSX") paths.push_back(each->path());
  }
  std::sort(paths.begin(), paths.end());
  return paths;
}

bool stays_inside(const fs::path& relative) {
  return !relative.empty() && relative.is_relative() &&
         relative.native().find('\0') == std::string::npos &&
         std::find(relative.begin(), relative.end(), "..") == relative.end();
}

}  // namespace onnxc::tools
