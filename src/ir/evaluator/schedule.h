// The order in which the evaluator runs a graph, and when it drops each value.
#pragma once

#include <vector>

#include "ir/evaluator/evaluate.h"

namespace onnxc::inline ir {

struct Evaluator::Schedule {
  struct Step {
    ValueId id;
    std::vector<ValueId> releases;  // Those of its region's values that nothing later reads.
  };
  struct Steps {
    std::vector<Step> in_order;
    std::vector<ValueId> final_releases;  // The region's own values among its results.
  };

  Schedule(const Graph& graph, RunDeferred run_deferred);

  const Graph& graph;
  RunDeferred run_deferred;
  std::vector<Steps> regions;
};

}  // namespace onnxc::inline ir
