// The flags of `onnxc suite`, under its own names and the SHARK suite's.
#pragma once

#include "tools/cli/arguments.h"

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

namespace onnxc::tools::cli {

void add_suite_command(CLI::App& app, Arguments& arguments);

}  // namespace onnxc::tools::cli
