#include "cli/commands.h"

namespace onnxc::cli {

ExitStatus bisect_command(const Arguments& /*arguments*/) {
  throw UsageError("bisect is not built yet");
}

}  // namespace onnxc::cli
