// The graph as a code generator gets it: which primitives share a kernel, and how results lie in
// memory. The offload, fusion and layout passes each fill in their part.
//
// Its text is the graph's, followed by:
//
//   inlined swish [v1] [] [v2,v3]   A composite: its operands, axes and parts.
//   offload [v3,v4] any_order       A subgraph for the back end, which takes any layout.
//   order [v0,v1,v4,v2,v3]          A region's primitives, if they run in another order.
//   group [v4,v5] outputs [v5] reduces [1] loops [0,1]
//   attention [v5,v9,v10]           The first outputs of three groups that make one kernel, and
//                                   then those of the groups that it absorbs.
//   block [v5,v9,v12]               Likewise, of a depthwise convolution and its neighbours.
//   unfused v5 "reason"
//   layout v5 [0,2,3,1] gap 16
//   layout v7 in v9
#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/text.h"
#include "opt/passes/composites.h"
#include "opt/roles.h"
#include "runtime/format/plan.h"

namespace onnxc::opt {

// What a back end is asked to compute for a value, in the words of docs/backends.md.
struct Offer {
  std::string kind;
  std::vector<ValueId> operands;
  Shape parameters;
  std::vector<ValueId> inside;  // The other primitives that it covers, in order.
};

struct OffloadedSubgraph {
  std::vector<std::pair<ValueId, Offer>> members;  // In order.
  std::vector<ValueId> results;                    // The members that others use.
  Dim work;
  bool any_order = false;  // The back end takes tensors in any layout.
};

struct Partition {
  plan::BackendRecord backend;
  std::map<ValueId, OffloadedSubgraph> subgraphs;  // By the last member, where it runs.
  std::map<int32_t, std::string> left_out;  // For a node, why onnxc computes it or a part of it.
};

// Primitives that one kernel computes: an anchor and its epilogue, or reductions over one set of
// axes and the element-wise work around them, or element-wise work alone.
struct FusionGroup {
  std::vector<ValueId> members;  // Each after its operands.
  std::vector<ValueId> outputs;  // The members that are stored.
  Shape shape;                   // Of its loops.
  Axes reduced;
  std::optional<ValueId> anchor;
  Axes loops;  // The axes of the shape, outermost first. Empty before layout.

  ValueId root() const { return outputs.front(); }  // The kernel runs where this stands.
};

inline constexpr int kNoGroup = -1;

// The groups of the scores, of the work along their rows, and of the product with the values.
using FlashAttention = std::array<int, 3>;

// The groups of a depthwise convolution, and of a pointwise one before it, after it, or both.
using DepthwiseBlock = std::vector<int>;

struct Layout {
  Axes order;       // The axes as they lie in memory, outermost first.
  int64_t gap = 0;  // Unused elements after each run along the innermost axis.
  // If set, it has no memory of its own. It is its part of this Concat, or overwrites this operand.
  std::optional<ValueId> inside;
};

struct FusedGraph {
  // With nothing decided yet.
  FusedGraph(std::shared_ptr<const Graph> source, const CodeGenerator& generator)
      : graph(std::move(source)), roles(*graph, generator), group_of(graph->size(), kNoGroup) {}

  const FusionGroup& group(ValueId member) const { return groups.at(group_of[member]); }

  std::shared_ptr<const Graph> graph;
  Roles roles;
  std::vector<InlinedComposite> composites;
  Partition partition;

  std::vector<FusionGroup> groups;
  std::vector<int> group_of;  // For each value.
  // Under each of its groups. It runs as the last. One also stands under each absorbed group: that
  // is never stored, since only attentions use it, and each of them computes it anew.
  std::map<int, FlashAttention> attentions;
  // Under each of its groups. It runs as the last, and stores only that one's results.
  std::map<int, DepthwiseBlock> blocks;
  // For a value that is stored although only fusable work reads it.
  std::map<ValueId, std::string> why_not_fused;

  // For each value that a kernel or the back end writes. A Reshape has one if it is a copy.
  std::map<ValueId, Layout> layouts;
};

std::string print_fused_graph(const FusedGraph& fused, PrintOptions options = {});
// Throws Kind::BadIrText.
FusedGraph parse_fused_graph(std::string_view text, const CodeGenerator& generator);

}  // namespace onnxc::opt
