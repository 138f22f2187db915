// Makes one kernel of each attention composite: a matmul, work along its rows and a second matmul:
//
//   s = matmul q k; p = softmax s; y = matmul p v
//
// The kernel takes a slice of the queries at a time, so the scores are never in memory as a whole.
// One that works in tiles also absorbs cheap groups: a cast or a scale of q, k or v, which would
// copy a whole cache, and masks that follow from positions.
#pragma once

#include <string>

#include "opt/code_generator.h"

namespace onnxc::opt {

void form_flash_attentions(FusedGraph& fused, const CodeGenerator& generator);

// Why each group does not hand its rows to the next alone, or nothing if they do.
std::string why_not_chained(const FusedGraph& fused, const FlashAttention& attention);

// Whether the value is an absorbed group's.
bool is_absorbed(const FusedGraph& fused, ValueId id);

}  // namespace onnxc::opt
