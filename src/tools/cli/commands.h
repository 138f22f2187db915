// The commands of `onnxc`, each in a file of its own. They throw Error and UsageError.
#pragma once

#include "tools/cli/arguments.h"

namespace onnxc::tools::cli {

ExitStatus compile_command(const Arguments& arguments);
ExitStatus run_command(const Arguments& arguments);
ExitStatus bench_command(const Arguments& arguments);
ExitStatus inspect_command(const Arguments& arguments);
ExitStatus bisect_command(const Arguments& arguments);
ExitStatus reduce_command(const Arguments& arguments);
ExitStatus suite_command(const Arguments& arguments);
ExitStatus operators_command();
ExitStatus peak_command(const Arguments& arguments);

}  // namespace onnxc::tools::cli
