// Questions about a whole graph that the passes and the evaluator share.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "ir/dim_walk.h"
#include "ir/graph.h"

namespace onnxc::inline ir {

// For each region, what has to run, in order: its inputs, what its results need, its guards (each
// as early as its symbols are bound), and whatever binds a symbol that those mention. Dead regions
// have nothing. Takes time linear in the size of the graph.
std::vector<std::vector<ValueId>> run_order(const Graph& graph);

// What has to run in some regions of a graph, and in which order.
// Takes time linear in the size of the regions that run, however large the graph is.
class Liveness {
 public:
  explicit Liveness(const Graph& graph) : graph_(graph) {}

  // Finds what `region` needs, in itself and in the regions inside it, but not in those around it.
  void add(RegionId region);

  // As `run_order` gives it.
  std::vector<ValueId> order(RegionId region) const;

 private:
  static constexpr ValueId kRegionStart = -1;

  void open(RegionId region);
  void need(ValueId id);
  void need_all_used_by(const Primitive& primitive);
  ValueId awaited_by(const Primitive& guard) const;

  const Graph& graph_;
  std::unordered_set<RegionId> open_regions_;
  std::unordered_set<ValueId> live_;
  std::vector<ValueId> work_;
  std::unordered_map<int, ValueId> binders_;  // By symbol, in the open regions.
  DimWalker dims_;
};

// The regions that a primitive runs: two for an If, one for a Loop or a Composite.
std::vector<RegionId> regions_of(const Primitive& primitive);
// Calls `replace` on each of them in order, and stores what it returns.
void replace_regions(Operation& operation, const std::function<RegionId(RegionId)>& replace);

// Whether it is an input of the model whose memory a run may write.
bool is_overwritten_input(const Graph& graph, ValueId id);

// For each axis of an operand, the axis of `primitive` that runs along it, or -1 for one of size 1.
// Nothing unless each part of the result comes from the like part of the operand, as in
// element-wise work, a Broadcast, a Transpose, and a Reshape that only adds or drops axes of
// size 1.
std::optional<Axes> axes_along(const Primitive& primitive, const Shape& operand);

// A part of a graph as a closed graph of its own.
struct Excerpt {
  // Its inputs are an i64 scalar for each of `symbols`, and then one for each of `operands`.
  std::unique_ptr<Graph> graph;
  std::vector<int> symbols;
  std::vector<ValueId> operands;
};

// The excerpt that runs `primitives` (in order, with their regions) and gives `results`. Whatever
// else they use becomes an operand. Constants, listed or not, become operands if they are over 1 KB
// and not strings, and are copied otherwise. Inputs among `primitives` are the first operands, and
// the only ones that bind symbols. It has its own symbols, and only the nodes that it needs. Takes
// time linear in its own size.
Excerpt excerpt(const Graph& graph, std::span<const ValueId> primitives,
                std::span<const ValueId> results);

}  // namespace onnxc::inline ir
