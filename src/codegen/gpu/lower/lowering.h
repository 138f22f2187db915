// Lowering for the GPU: describes each kernel of the fused graph to its generator, in strides, and
// adds the steps that launch it.
#pragma once

#include <string>

#include "codegen/lower/describe.h"

namespace onnxc::codegen::gpu {

class Bundles;

using Nodes = opt::PlanBuilder::Nodes;

struct Lowering : KernelLowering {
  const Gpu& gpu;
};

// As opt::CodeGenerator describes them.
bool wants_nhwc(const Graph& graph, const Primitive& user);
std::string why_not_flash_attention(const opt::FusedGraph& fused,
                                    const opt::FlashAttention& attention, const Gpu& gpu);
void lower_attention(const Lowering& context, const opt::FlashAttention& attention);

// In these three, `call` has the group's terms and stores.

// False, with nothing done, unless the anchor is a pool or a convolution with narrow groups.
bool lower_window(const Lowering& context, const Primitive& anchor, KernelCall& call,
                  const Nodes& nodes);
void lower_contraction(const Lowering& context, const Primitive& anchor, KernelCall& call,
                       const Nodes& nodes);
void lower_reduction(const Lowering& context, KernelCall& call, const Nodes& nodes);

void lower_scatter(const Lowering& context, ValueId id, Bundles& bundles);
void lower_lines(const Lowering& context, ValueId id);  // A Scan or an ArgReduce.

}  // namespace onnxc::codegen::gpu
