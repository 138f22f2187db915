#include "base/support/file_group.h"

#include <ranges>

namespace onnxc::inline base {
namespace {

// A file that is still open has no name, and so vanishes if the process is killed. But a process
// may hold only so many.
constexpr size_t kMaxOpenFiles = 32;

}  // namespace

AtomicFile& FileGroup::add(const std::string& path) {
  if (files_.size() > kMaxOpenFiles) files_.back().close();
  return files_.emplace_back(path);
}

void FileGroup::write(const std::string& path, std::string_view contents) {
  add(path).write(std::as_bytes(std::span(contents)));
}

void FileGroup::commit() {
  for (AtomicFile& file : files_) file.close();
  try {
    for (AtomicFile& file : files_) file.commit_revocably();
  } catch (...) {
    for (AtomicFile& file : std::views::reverse(files_)) file.revoke();
    throw;
  }
  files_.clear();
}

}  // namespace onnxc::inline base
