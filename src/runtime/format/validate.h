// Checks that a plan hangs together, so that the runtime may follow its indices unchecked.
//
// It cannot tell whether the machine code stays within the buffers that the plan gives it.
#pragma once

#include <cstdint>

#include "runtime/format/plan.h"

namespace onnxc::runtime::plan {

// Throws Kind::DamagedProgram.
void validate(const Plan& plan, int64_t code_bytes, int64_t weights_bytes);

}  // namespace onnxc::runtime::plan
