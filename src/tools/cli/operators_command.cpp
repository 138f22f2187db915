#include <fmt/core.h>

#include "frontend/importer/registry.h"
#include "tools/cli/commands.h"
#include "tools/cli/console.h"

namespace onnxc::tools::cli {

ExitStatus operators_command() {
  for (const frontend::Operator& row : frontend::supported_operators())
    print(fmt::format("{} {} {}\n", frontend::domain_name(row.domain), row.name, row.first_opset));
  return ExitStatus::Done;
}

}  // namespace onnxc::tools::cli
