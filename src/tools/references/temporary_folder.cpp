#include "tools/references/temporary_folder.h"

#include <fmt/core.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>

#include "base/support/diagnostic.h"

namespace onnxc::tools {

TemporaryFolder::TemporaryFolder() {
  const char* given = std::getenv("TMPDIR");
  const std::string parent = given == nullptr || *given == '\0' ? "/tmp" : given;
  path_ = parent + "/onnxc-XXXXXX";
  if (::mkdtemp(path_.data()) != nullptr) return;
  throw Error(Kind::WriteFailed, fmt::format("cannot make a folder in '{}': {}", parent,
                                             std::generic_category().message(errno)));
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace onnxc::tools
