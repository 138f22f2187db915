// Decides which parts of a graph a back end computes.
//
//   a = convolution x w; b = max a 0; c = erf b; d = add b c   ->   {a, b}, c, {d}
//
// What the back end takes is merged into the largest regions that make no cycle. A region with too
// little work for what crosses its border, as {d} here, goes back to onnxc.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "opt/offload/offer.h"
#include "opt/shape_hints.h"
#include "runtime/format/backend.h"

namespace onnxc::opt {

struct OffloadedRegion {
  std::vector<std::pair<ValueId, Offer>> members;  // In order.
  std::vector<ValueId> results;                    // The members that others use.
  Dim work;
  bool any_order = false;  // The back end takes tensors in any layout.
};

struct Partition {
  plan::BackendRecord backend;
  std::map<ValueId, OffloadedRegion> regions;  // By the last member, where the region runs.
  std::map<int32_t, std::string> left_out;     // For a node, why onnxc computes it or a part of it.
};

// Gives the regions' primitives Role::Offloaded, and moves each region together in `roles.order`.
// A region is kept if it has `threshold` operations for each element that crosses its border.
Partition partition(const Graph& graph, Roles& roles, const runtime::Backend& backend,
                    double threshold);

// The nodes that the offer comes from. The first is the one to blame.
std::vector<int32_t> nodes_of(const Graph& graph, ValueId id, const Offer& offer);

}  // namespace onnxc::opt
