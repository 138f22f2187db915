// Makes one kernel of a depthwise convolution and the pointwise ones before and after it, so that
// the wide tensors between them are never in memory as a whole.
//
//   group [expand]; group [depthwise]; group [project]   ->   block [expand,depthwise,project]
#pragma once

#include "opt/code_generator.h"

namespace onnxc::opt {

// Takes each neighbour for which the generator expects a gain.
void form_depthwise_blocks(FusedGraph& fused, const CodeGenerator& generator);

// Whether the groups can run as a block, a few rows at a time.
bool is_depthwise_block(const FusedGraph& fused, const DepthwiseBlock& block);

// Whether its anchor convolves each channel of images by itself, with filters of known size.
bool is_depthwise(const Graph& graph, const FusionGroup& group);

}  // namespace onnxc::opt
