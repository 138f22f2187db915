#include "tools/cli/console.h"

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "base/support/diagnostic.h"

namespace onnxc::tools::cli {

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0)
    return;
  const std::string cause = std::generic_category().message(errno);
  throw Error(Kind::WriteFailed, "cannot write to standard output: " + cause);
}

void note(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

}  // namespace onnxc::tools::cli
