#include "ir/evaluator/schedule.h"

#include "ir/walk.h"

namespace onnxc::inline ir {
namespace {

// For each value, the position in its own region of the last step that reads it. What an inner
// region reads counts for the If or Loop that runs it, and results are read after the last step.
class LastUses {
 public:
  LastUses(const Graph& graph, const std::vector<std::vector<ValueId>>& order)
      : graph_(graph), order_(order), positions_(order.size()), last_uses_(graph.size()) {
    visit(kRootRegion);
  }

  size_t of(ValueId id) const { return last_uses_[id]; }

 private:
  void use(ValueId id) { last_uses_[id] = positions_[graph_.at(id).region]; }

  void visit(RegionId region) {
    positions_[region] = 0;
    for (const ValueId id : order_[region]) {
      use(id);
      for (const ValueId operand : graph_.at(id).operands) use(operand);
      for (const RegionId inner : regions_of(graph_.at(id))) visit(inner);
      ++positions_[region];
    }
    for (const ValueId result : graph_.region(region).results) use(result);
  }

  const Graph& graph_;
  const std::vector<std::vector<ValueId>>& order_;
  std::vector<size_t> positions_;  // Of the step that each open region is at.
  std::vector<size_t> last_uses_;
};

}  // namespace

Evaluator::Schedule::Schedule(const Graph& graph, RunDeferred run_deferred)
    : graph(graph), run_deferred(std::move(run_deferred)) {
  const std::vector<std::vector<ValueId>> order = run_order(graph);
  const LastUses last_uses(graph, order);
  for (const std::vector<ValueId>& ids : order) {
    Steps& steps = regions.emplace_back();
    for (const ValueId id : ids) steps.in_order.push_back({id});
    for (const ValueId id : ids) {
      const size_t last = last_uses.of(id);
      (last < ids.size() ? steps.in_order[last].releases : steps.final_releases).push_back(id);
    }
  }
}

}  // namespace onnxc::inline ir
