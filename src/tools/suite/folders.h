// The few things that the suite does with folders.
#pragma once

#include <filesystem>
#include <vector>

namespace onnxc::tools::suite {

bool is_folder(const std::filesystem::path& path);

// Sorted. Names that start with a dot are left out, as is what macOS adds to archives. Empty for a
// folder that cannot be read.
std::vector<std::filesystem::path> visible_in(const std::filesystem::path& folder);

// Whether a path that comes from a file stays below the folder that it is joined to.
bool stays_inside(const std::filesystem::path& relative);

}  // namespace onnxc::tools::suite
