// Moves views out of each attention, since nothing fuses through one. They go to its operands.
//
//   s = matmul q k : [b,2,3*m,n]; p = softmax (reshape s : [b,6,m,n]); y = matmul (reshape p) v
//   ->   s = matmul q' k' : [b,2,3,m,n]; y' = matmul (softmax s) v'; y = reshape y'
//
// Query heads that share their keys so get an axis of their own, along which k' and v' have size 1.
// A cast or a scale of an operand moves the other way, below its views and next to the matmul.
#pragma once

#include <memory>

#include "ir/graph.h"

namespace onnxc::opt {

bool may_have_attention(Graph& graph);

// For a graph without composites.
std::unique_ptr<Graph> straighten_attentions(const Graph& graph);
// Likewise, but only for views that broadcast or regroup the batch axes. Operands keep their work.
std::unique_ptr<Graph> align_attention_batches(const Graph& graph);

}  // namespace onnxc::opt
