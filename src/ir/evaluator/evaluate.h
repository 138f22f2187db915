// Runs primitives plainly: a row at a time, summing in double. It folds constants, runs `-O0` and
// what no generator takes, and is the oracle for generated code.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "base/support/run_context.h"
#include "ir/graph.h"

namespace onnxc::inline ir {

// Runs a deferred subgraph. The evaluator cannot, since that takes the operators' definitions.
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

  struct Prepared;

 private:
  std::shared_ptr<const Prepared> prepared_;
};

// ---- Evaluating a graph while the caller sees and replaces each value as it is made

// A primitive from Constant to Convolution, on any operands, with the sizes that the run has now.
using Compute = std::function<Tensor(const Primitive& primitive, std::span<const Tensor> operands)>;

// It sees inputs too. What it leaves in `value` must have the same type and shape.
using Intercept = std::function<void(ValueId id, RuntimeValue& value, const Compute& compute)>;

std::vector<RuntimeValue> evaluate_intercepted(const Graph& graph, const RunDeferred& run_deferred,
                                               std::span<const RuntimeValue> inputs,
                                               const Intercept& intercept,
                                               const RunContext& context = {});

// ---- Constant folding

// Computes a tensor whose Constness is not Variable.
// Only reads the graph, so threads may call it at once. A slice of a broadcast or of element-wise
// work on broadcasts is computed without building the whole.
Tensor evaluate_constant(const Graph& graph, ValueId id);

// Gives `take` consecutive runs of the elements of `evaluate_constant(graph, id)`, each with the
// position of its first byte. There is only one if more would save no memory.
void for_each_constant_part(const Graph& graph, ValueId id,
                            const std::function<void(int64_t, const Tensor&)>& take);

// As `evaluate_constant`, unless that takes far more work than reading the model's own constants.
std::optional<Tensor> fold_within_limit(const Graph& graph, ValueId id);

}  // namespace onnxc::inline ir
