// Chooses the order of each kernel's loops, and how its results lie in memory.
//
// The code generator orders an anchor's loops: NHWC for convolutions and pools. Other kernels
// follow their largest operand, so a layout spreads through the graph and transposes become
// strides. A kernel departs from that where it saves a copy:
//
//   c = matmul p v; t = transpose c [0,2,1,3]; r = reshape t   ->   c is written in t's order
//   a = exp x; c = concat a y 1                                ->   a is written into c
#pragma once

#include "opt/code_generator.h"

namespace onnxc::opt {

// Fills in the groups' loops, and the layouts.
void assign_layouts(FusedGraph& fused, const CodeGenerator& generator);

// Throws InternalError unless each kernel can write its results as they lie, strides express each
// view, and no value overwrites one that is still to be read.
void verify_layouts(const FusedGraph& fused, const CodeGenerator& generator);

}  // namespace onnxc::opt
