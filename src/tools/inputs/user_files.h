// Text files and folders as users and their systems make them.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "api/compile/text_file.h"

namespace onnxc::tools {

using api::read_text_file;

// The lines of such a file that are not blank, without the spaces around them.
std::vector<std::string> read_lines(const std::string& path);

bool is_folder(const std::filesystem::path& path);

// Sorted. Names that start with a dot are left out, as is what macOS adds to archives. Empty for a
// folder that cannot be read.
std::vector<std::filesystem::path> visible_in(const std::filesystem::path& folder);

// Whether a path that comes from a file stays below the folder that it is joined to.
bool stays_inside(const std::filesystem::path& relative);

}  // namespace onnxc::tools
