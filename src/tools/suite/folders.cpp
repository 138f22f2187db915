#include "tools/suite/folders.h"

#include <algorithm>

namespace onnxc::tools::suite {

namespace fs = std::filesystem;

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

}  // namespace onnxc::tools::suite
