// Quicker ways to compute the element-wise work around contractions of fewer bits, where that work
// would otherwise take a large share of the time.
#pragma once

#include "codegen/cpu/lower/lowering.h"

namespace onnxc::codegen::cpu {

// `call` describes the group.
void choose_methods(const Lowering& context, const opt::FusionGroup& group, KernelCall& call);

}  // namespace onnxc::codegen::cpu
