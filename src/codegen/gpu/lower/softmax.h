// Finds, in the work along the rows of an attention, a softmax that can be computed online.
#pragma once

#include <string>
#include <variant>

#include "codegen/gpu/generators/attention.h"
#include "opt/fused_graph.h"

namespace onnxc::codegen::gpu {

// Or why there is none. The weights are the group's result.
std::variant<Softmax<ValueId>, std::string> find_softmax(const Graph& graph,
                                                         const opt::FusionGroup& rows);

}  // namespace onnxc::codegen::gpu
