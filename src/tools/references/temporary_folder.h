// A new, private folder, which is removed with all that it holds.
#pragma once

#include <string>

namespace onnxc::tools {

class TemporaryFolder {
 public:
  TemporaryFolder();  // Under $TMPDIR. Throws Kind::WriteFailed.
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace onnxc::tools
