// `run --trace`: prints each step as it ends, so that a run which fails shows how far it came.
#pragma once

#include <vector>

#include "tools/cli/invocation.h"

namespace onnxc::tools::cli {

std::vector<RuntimeValue> run_traced(const Invocation& invocation);

}  // namespace onnxc::tools::cli
