// Finds, in the work along the rows of an attention, a softmax that can be computed online.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>

#include "codegen/fusion/fusion.h"
#include "codegen/fusion/softmax.h"
#include "opt/fused_graph.h"

namespace onnxc::codegen {

// Or why there is none. The weights are the group's result.
std::variant<Softmax<ValueId>, std::string> find_softmax(const Graph& graph,
                                                         const opt::FusionGroup& rows);

// One without casts, through whose result alone the scores reach the group's, if it is not that
// itself.
std::optional<Softmax<ValueId>> find_leading_softmax(const Graph& graph,
                                                     const opt::FusionGroup& rows, ValueId scores);

// All from the first matmul to the weights, with the masks that are absorbed.
opt::FusionGroup scores_to_weights(const opt::FusedGraph& fused,
                                   const opt::FlashAttention& attention);

Softmax<TermId> as_terms(const Softmax<ValueId>& softmax, const std::map<ValueId, TermId>& terms);

}  // namespace onnxc::codegen
