// Decides which primitives share a kernel, by structure alone.
//
//   c = convolution x w; a = add c b; r = max a 0; p = window_reduce r   ->   {c, a, r}, {p}
//
// A primitive joins the group that holds all of its users, if the group's loops can compute it once
// for each element. Nothing fuses through a view. The three groups of an attention then become one
// kernel, so that its scores are never in memory as a whole.
#pragma once

#include "opt/code_generator.h"

namespace onnxc::opt {

// Fills in the groups, the attentions, the blocks, and the reasons for what stays apart.
void fuse(FusedGraph& fused, const CodeGenerator& generator);

// Throws InternalError unless each kernel can compute its members where it runs.
void verify_fusion(const FusedGraph& fused);

}  // namespace onnxc::opt
