// Evaluates a graph, and lets the caller see and replace each value as it is made.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "ir/evaluator/evaluate.h"

namespace onnxc::inline ir {

// A primitive from Constant to Convolution, on any operands, with the sizes that the run has now.
using Compute = std::function<Tensor(const Primitive& primitive, std::span<const Tensor> operands)>;

// It sees inputs too. What it leaves in `value` must have the same type and shape.
using Intercept = std::function<void(ValueId id, RuntimeValue& value, const Compute& compute)>;

std::vector<RuntimeValue> evaluate_intercepted(const Graph& graph, const RunDeferred& run_deferred,
                                               std::span<const RuntimeValue> inputs,
                                               const Intercept& intercept,
                                               const RunContext& context = {});

}  // namespace onnxc::inline ir
