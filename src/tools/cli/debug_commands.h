// What `bisect` and `reduce` take from the command line.
#pragma once

#include "tools/cli/arguments.h"
#include "tools/debug/bisect.h"

namespace onnxc::tools::cli {

// Makes up inputs if none are given. Throws UsageError for a program.
debug::TestCase read_test_case(const Arguments& arguments);

debug::BisectOptions bisect_options(const Arguments& arguments);

}  // namespace onnxc::tools::cli
