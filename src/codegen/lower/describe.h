// Turns the kernels of a fused graph into fusions, for the generators of any target.
#pragma once

#include "codegen/lower/kernel_call.h"

namespace onnxc::codegen {

// A call with the group's terms and stores. It adds the nodes that the group comes from to `nodes`.
KernelCall describe_group(const KernelLowering& context, const opt::FusionGroup& group,
                          opt::PlanBuilder::Nodes& nodes);

// One store, into a result that holds the data already. The loops are those of the updates.
KernelCall describe_scatter(const KernelLowering& context, ValueId id);
// A Scan or an ArgReduce. Term 0 is the operand, and the anchor is the result.
KernelCall describe_lines(const KernelLowering& context, ValueId id);
KernelCall describe_copy(const KernelLowering& context, const View& from, const View& to);

}  // namespace onnxc::codegen
