// Turns failures into causes that models can share.
#pragma once

#include <vector>

#include "tools/references/process.h"
#include "tools/suite/result.h"

namespace onnxc::tools::suite {

std::vector<Fault> current_faults();  // Call it inside a handler.

// For a model's process that did not come to its end.
Fault fault_of(const ProcessResult& ended, double timeout);

}  // namespace onnxc::tools::suite
