// Decides what oneDNN gets: what it computes rightly, and in code that is not its slow reference.
#pragma once

#include "onednn/values.h"

namespace onnxc::onednn {

// Both throw Refusal.
void admit(Values graph, int32_t index);
void require_exact_sums(Values values, int32_t index);  // On this CPU. Floats pass.

}  // namespace onnxc::onednn
