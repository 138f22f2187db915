#include <fmt/core.h>

#include "frontend/importer/registry.h"
#include "tools/cli/commands.h"
#include "tools/cli/console.h"

namespace onnxc::cli {

ExitStatus operators_command() {
  for (const Operator& row : supported_operators())
    print(fmt::format("{} {} {}\n", domain_name(row.domain), row.name, row.first_opset));
  return ExitStatus::Done;
}

}  // namespace onnxc::cli
