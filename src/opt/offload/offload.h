// Graph partitioning: decides which subgraphs a back end computes.
//
//   a = convolution x w; b = max a 0; c = erf b; d = add b c   ->   {a, b}, c, {d}
//
// What the back end takes is merged into the largest subgraphs that make no cycle. One with too
// little work for what crosses its border, as {d} here, goes back to onnxc.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "opt/fused_graph.h"
#include "runtime/format/backend.h"

namespace onnxc::opt {

// Fills in the partition, and moves each subgraph together in `roles.order`. A subgraph is kept if
// it has `threshold` operations for each element that crosses its border.
void offload(FusedGraph& fused, const runtime::Backend& backend, double threshold);

// Throws InternalError unless each subgraph can run as one step, where its last member stands.
void verify_offload(const FusedGraph& fused);

// For each value. There is none for what another offer covers, nor for what only onnxc can do.
using Offers = std::vector<std::optional<Offer>>;
Offers make_offers(const FusedGraph& fused);

// The arithmetic that onnxc would not fuse into a neighbouring kernel for free.
Dim work_of(const Graph& graph, ValueId id, const Offer& offer);
// The nodes that the offer comes from. The first is the one to blame.
std::vector<int32_t> nodes_of(const Graph& graph, ValueId id, const Offer& offer);

// Each of `members` must have an offer.
OffloadedSubgraph subgraph_of(const FusedGraph& fused, const Offers& offers,
                              std::span<const ValueId> members, bool any_order);
void add_subgraph(FusedGraph& fused, OffloadedSubgraph subgraph);

}  // namespace onnxc::opt
