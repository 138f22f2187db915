// Text files and folders as users and their systems make them.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace onnxc::tools {

// As UTF-8 with no byte-order mark, from UTF-8, UTF-16 or UTF-32. Throws Kind::FileUnreadable, with
// the line, for anything else.
std::string read_text_file(const std::string& path);

// Its lines that are not blank, without the spaces around them.
std::vector<std::string> read_lines(const std::string& path);

bool is_folder(const std::filesystem::path& path);

// Sorted. Names that start with a dot are left out, as is what macOS adds to archives. Empty for a
// folder that cannot be read.
std::vector<std::filesystem::path> visible_in(const std::filesystem::path& folder);

// Whether a path that comes from a file stays below the folder that it is joined to.
bool stays_inside(const std::filesystem::path& relative);

}  // namespace onnxc::tools
