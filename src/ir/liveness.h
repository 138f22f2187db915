// What has to run in some regions of a graph, and in which order. For walk.cpp and excerpt.cpp.
#pragma once

#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "ir/dim_walk.h"
#include "ir/graph.h"

namespace onnxc::inline ir {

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

}  // namespace onnxc::inline ir
