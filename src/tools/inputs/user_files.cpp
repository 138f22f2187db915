#include "tools/inputs/user_files.h"

#include <iconv.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "base/support/file.h"
#include "base/support/text.h"

namespace onnxc::tools {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
// With the no-break and zero-width spaces that come along from web pages.
constexpr auto kSpaces =
    std::to_array<std::string_view>({" ", "\t", "\f", "\xc2\xa0", "\xe2\x80\x8b", kByteOrderMark});

std::string from_utf16(std::string bytes) {
  std::string text(2 * bytes.size(), '\0');
  char* from = bytes.data();
  char* to = text.data();
  size_t unread = bytes.size();
  size_t room = text.size();
  iconv_t converter = ::iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) == -1) return bytes;
  ::iconv(converter, &from, &unread, &to, &room);
  ::iconv_close(converter);
  return text.substr(0, text.size() - room);
}

std::string_view trimmed(std::string_view line) {
  for (size_t before = 0; before != line.size();) {
    before = line.size();
    for (const std::string_view space : kSpaces) {
      if (line.starts_with(space)) line.remove_prefix(space.size());
      if (line.ends_with(space)) line.remove_suffix(space.size());
    }
  }
  return line;
}

}  // namespace

std::string read_text_file(const std::string& path) {
  std::string text(MappedFile::read(path)->text());
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) return from_utf16(text);
  return text.starts_with(kByteOrderMark) ? text.substr(kByteOrderMark.size()) : text;
}

std::vector<std::string> lines_of(const std::string& text) {
  std::vector<std::string> lines;
  for (const std::string_view line : split(text, "\r\n"))
    if (!trimmed(line).empty()) lines.emplace_back(trimmed(line));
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
