// Small jobs on paths, for those who write files where a user has asked for them.
#pragma once

#include <filesystem>

#include "base/support/diagnostic.h"

namespace onnxc::inline base {

// Under any names, and through any links. False if either is absent.
inline bool is_same_file(const std::filesystem::path& a, const std::filesystem::path& b) {
  std::error_code absent;
  return std::filesystem::equivalent(a, b, absent);
}

// With those above it. An empty path is the working folder. Throws Kind::WriteFailed.
inline void make_folders(const std::filesystem::path& path) {
  std::error_code error;
  if (!path.empty()) std::filesystem::create_directories(path, error);
  if (!error) return;
  throw Error(Kind::WriteFailed,
              "cannot make the folder '" + path.native() + "': " + error.message());
}

}  // namespace onnxc::inline base
