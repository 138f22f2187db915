// Evaluates a graph, and lets the caller see and replace each value as it is made.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "eval/evaluate.h"

namespace onnxc {

// What it leaves in `value` must have the same type and shape.
using Intercept = std::function<void(ValueId id, Datum& value)>;

std::vector<Datum> evaluate_intercepted(const Graph& graph, const RunDeferred& run_deferred,
                                        std::span<const Datum> inputs, const Intercept& intercept);

}  // namespace onnxc
