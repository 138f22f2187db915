// Opens a model's files so that one that is saved again meanwhile gives no wrong program.
//
// A private copy is safe from that. A large model is mapped instead, so that it may be larger than
// the memory, and whoever has used its weights must then ask whether they were the right ones.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "base/support/file.h"

namespace onnxc::frontend::onnx {

using Files = std::span<const std::shared_ptr<const MappedFile>>;

// Whether a file of `bytes` should be copied, when `copied` bytes of its model have been.
bool is_worth_copying(int64_t bytes, int64_t copied);

// As MappedFile's `open` or `read`. The functions below pass over files that came in another way.
std::shared_ptr<const MappedFile> open_watched(const std::string& path, bool map);

bool any_is_mapped(Files files);
bool are_intact(Files files);  // No mapped one has been written into.

// All of these throw Kind::FileUnreadable.
[[noreturn]] void fail_as_changed(const std::string& path);
void require_intact(Files files);
// Files that were opened one after another belong together only if none has changed since.
void require_one_version(Files files);

// Calls `work`, which reads `files`. A change outranks its result and its errors.
template <class Work>
auto while_intact(Files files, const Work& work) {
  auto result = [&] {
    try {
      return work();
    } catch (...) {
      require_intact(files);
      throw;
    }
  }();
  require_intact(files);
  return result;
}

}  // namespace onnxc::frontend::onnx
