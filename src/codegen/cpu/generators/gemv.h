// GEMV: a contraction of one row. It is bound by reading its right operand, which it does where
// that lies, and from several places at once.
#pragma once

#include "codegen/cpu/generators/contraction.h"
#include "codegen/cpu/generators/kernel_builder.h"

namespace onnxc::codegen::cpu {

// Whether the contraction may have one row, and `emit_gemv` can take it then.
bool suits_gemv(const Fusion& fusion, const Contraction& op, const Tiling& tiling);

// A task is one panel.
void emit_gemv(KernelBuilder& b, const Fusion& fusion, const Contraction& op, const Tiling& tiling);

}  // namespace onnxc::codegen::cpu
