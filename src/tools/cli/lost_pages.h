// A mapped file that is cut short ends the command with an error, and not with a signal.
#pragma once

#include "tools/cli/reporter.h"

namespace onnxc::tools::cli {

// For the rest of the process. The libraries cannot do this, since they install no signal handler.
void report_lost_pages(const Reporter& reporter);

}  // namespace onnxc::tools::cli
