// Turns the kernels of a fused graph into fusions, for the generators of any target.
#pragma once

#include <map>

#include "codegen/lower/kernel_call.h"

namespace onnxc::codegen {

// Adds the terms of the group's members, and of what they read. An anchor's operands are not read.
std::map<ValueId, TermId> add_terms(const KernelLowering& context, const opt::FusionGroup& group,
                                    KernelCall& call);
// Adds the nodes that the group comes from.
void add_nodes(const Graph& graph, const opt::FusionGroup& group, opt::PlanBuilder::Nodes& nodes);

// A call with the group's terms and stores. It adds the nodes that the group comes from to `nodes`.
KernelCall describe_group(const KernelLowering& context, const opt::FusionGroup& group,
                          opt::PlanBuilder::Nodes& nodes);

// One store, into a result that holds the data already. The loops are those of the updates.
KernelCall describe_scatter(const KernelLowering& context, ValueId id);
// A Scan or an ArgReduce. Term 0 is the operand, and the anchor is the result.
KernelCall describe_lines(const KernelLowering& context, ValueId id);
KernelCall describe_copy(const KernelLowering& context, const View& from, const View& to);

}  // namespace onnxc::codegen
