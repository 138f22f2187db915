// Lowering for the CPU: describes each kernel of the fused graph to its generator, in strides, and
// adds the steps that call it.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "cpu/generators/fusion.h"
#include "cpu/lower/winograd_choice.h"
#include "opt/layout/preferred_order.h"
#include "opt/lower/storage.h"

namespace onnxc::cpu {

using opt::View;

// Alike kernels compile once.
struct Kernels {
  std::vector<loop::Function> functions;  // One for each of the plan's kernels.
  std::map<loop::Function, int32_t> numbers;
};

struct Lowering {
  const Graph& graph;
  const Target& target;
  const WinogradChoices& winograd;
  opt::PlanBuilder& plan;
  opt::Storage& storage;
  Kernels& kernels;
};

// As opt::CodeGenerator describes them.
std::string why_not_flash_attention(const opt::FusedGraph& fused,
                                    const opt::FlashAttention& attention);
bool wants_nhwc(const Graph& graph, const Primitive& user);
void lower_group(const Lowering& context, const opt::FusionGroup& group);
void lower_attention(const Lowering& context, const opt::FlashAttention& attention);
void lower_opaque(const Lowering& context, ValueId id);
void lower_copy(const Lowering& context, const View& from, const View& to,
                const opt::PlanBuilder::Nodes& nodes);

// The loop IR that a CPU's code generator is about to emit. Tests plant mutants in it.
std::vector<loop::Function>& kernels_of(opt::CodeGenerator& generator);

}  // namespace onnxc::cpu
