// Lowering for the CPU: describes each kernel of the fused graph to its generator, in strides, and
// adds the steps that call it.
#pragma once

#include <string>
#include <vector>

#include "codegen/cpu/lower/winograd_choice.h"
#include "codegen/lower/kernel_call.h"
#include "opt/layout/preferred_order.h"

namespace onnxc::codegen::cpu {

struct Lowering : KernelLowering {
  const WinogradChoices& winograd;
  bool is_for_host = false;
};

// As opt::CodeGenerator describes them.
std::string why_not_flash_attention(const opt::FusedGraph& fused,
                                    const opt::FlashAttention& attention, const Target& target);
bool wants_nhwc(const Graph& graph, const Primitive& user);
bool gains_from_block(const opt::FusedGraph& fused, const opt::FusionGroup& from,
                      const opt::FusionGroup& to, const Target& target);
void lower_block(const Lowering& context, const opt::DepthwiseBlock& block);
void lower_group(const Lowering& context, const opt::FusionGroup& group);
void lower_attention(const Lowering& context, const opt::FlashAttention& attention);
void lower_opaque(const Lowering& context, ValueId id);
void lower_copy(const Lowering& context, const View& from, const View& to,
                const opt::PlanBuilder::Nodes& nodes);

// Whether it is a matmul of f32 operands that its own kernel must round, as an attention's does.
bool rounds_its_operands(const Graph& graph, const Primitive& anchor);
void lower_rounding_matmul(const Lowering& context, const opt::FusionGroup& group);

// The loop IR that a CPU's code generator is about to emit. Tests plant mutants in it.
std::vector<loop::Function>& kernels_of(opt::CodeGenerator& generator);

}  // namespace onnxc::codegen::cpu
