// The folder of the compile cache: files that only this user can have written, bounded in size.
//
// Any number of processes may use it at once, with no locks: a file appears whole or not at all, is
// never written again, and stays readable for whoever has it open when it is removed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "api/compile/cache_key.h"
#include "base/support/file.h"

namespace onnxc::api {

using Warn = std::function<void(std::string_view)>;  // Is told why the cache is ignored.

std::string cache_path();  // As ONNXC_CACHE_DIR, XDG_CACHE_HOME and HOME say. It may be empty.

class CacheFolder {
 public:
  // Makes it if need be. Null if it cannot be used, or is not to be trusted.
  static std::unique_ptr<CacheFolder> open(const Warn& warn);

  CacheFolder(int descriptor, int64_t max_bytes);
  CacheFolder(const CacheFolder&) = delete;
  CacheFolder& operator=(const CacheFolder&) = delete;
  ~CacheFolder();

  const Secret& secret() const { return secret_; }  // Random, and made with the folder.

  // Counts as a use of the file. Null if there is none to trust.
  std::shared_ptr<const MappedFile> open(const std::string& name, bool map = false) const;

  // Makes room by removing what was used longest ago. Does nothing if it cannot.
  void store(const std::string& name, const std::vector<std::span<const std::byte>>& parts) const;

 private:
  std::string path_of(const std::string& name) const;
  bool read_secret();
  void make_secret() const;
  void shrink(int64_t max_bytes, size_t max_files) const;

  int descriptor_;
  int64_t max_bytes_;
  Secret secret_ = {};
};

}  // namespace onnxc::api
