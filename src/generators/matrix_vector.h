// A contraction of one row. It is bound by reading its panels, which goes faster from several
// distant places at once than from one.
#pragma once

#include "generators/contraction.h"
#include "generators/kernel_builder.h"

namespace onnxc {

// Whether the contraction would be one for `emit_matrix_vector`, if it had one row.
bool suits_matrix_vector(const Contraction& op);

// A task is one panel. Each sum is added up in the order in which a taller tile adds it.
void emit_matrix_vector(KernelBuilder& b, const Fusion& fusion, const Contraction& op,
                        const Tiling& tiling);

}  // namespace onnxc
