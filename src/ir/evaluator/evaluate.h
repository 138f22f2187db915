// Runs primitives plainly: a row at a time, summing in double. It folds constants, runs `-O0` and
// what no generator takes, and is the oracle for generated code.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "base/support/run_context.h"
#include "ir/graph.h"

namespace onnxc::inline ir {

// Runs a deferred region. The evaluator cannot, since that takes the operators' definitions.
using RunDeferred = std::function<std::vector<RuntimeValue>(
    const Deferred&, std::span<const RuntimeValue>, const RunContext&)>;

// A graph that is ready to run many times, from many threads. The graph must outlive it.
class Evaluator {
 public:
  explicit Evaluator(const Graph& graph, RunDeferred run_deferred = {});

  // The inputs must have the graph's types. Results may share elements with inputs and constants.
  // Throws Error, with the stage and the node. Without streams, random numbers come from new ones.
  std::vector<RuntimeValue> run(std::span<const RuntimeValue> inputs,
                                const RunContext& context = {}) const;

  struct Schedule;

 private:
  std::shared_ptr<const Schedule> schedule_;
};

// Computes a tensor that depends on constants alone: on no input, symbol, region or impure call.
// Only reads the graph, so threads may call it at once. A slice of a broadcast or of element-wise
// work on broadcasts is computed without building the whole.
Tensor evaluate_constant(const Graph& graph, ValueId id);

}  // namespace onnxc::inline ir
