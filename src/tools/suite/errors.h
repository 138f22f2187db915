// Turns failures into causes that models can share.
#pragma once

#include <vector>

#include "tools/references/process.h"
#include "tools/suite/result.h"

namespace onnxc::tools::suite {

std::vector<JobError> current_errors();  // Call it inside a handler.

// For a model's process that did not come to its end.
JobError error_of(const ProcessResult& ended, double timeout);

}  // namespace onnxc::tools::suite
