// Constant weights in the form that the contraction and matrix-vector kernels read, whatever their
// tiles: each column's depth is one run in memory, and zeros fill it up to whole sectors.
#pragma once

#include "opt/lower/plan_builder.h"

namespace onnxc::codegen::gpu {

// The view has the shape of `weights`, which `can_pack` accepts. `depth` lists the axes that are
// summed over, outermost first. Equal forms of a constant are stored once.
opt::View packed(opt::PlanBuilder& plan, const opt::View& weights, const Axes& depth,
                 bool rounds_to_tf32);

int64_t packed_depth(int64_t depth, DType dtype);  // With the zeros.

}  // namespace onnxc::codegen::gpu
