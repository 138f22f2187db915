#include "cli/commands.h"

namespace onnxc::cli {

ExitStatus reduce_command(const Arguments& /*arguments*/) {
  throw UsageError("reduce is not built yet");
}

}  // namespace onnxc::cli
