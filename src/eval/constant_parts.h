// Computes a large constant a part at a time, so that it is never in memory as a whole.
#pragma once

#include <cstdint>
#include <functional>

#include "ir/graph.h"

namespace onnxc {

// Gives `take` consecutive runs of the elements of `evaluate_constant(graph, id)`, each with the
// position of its first byte. There is only one if more would save no memory.
void for_each_constant_part(const Graph& graph, ValueId id,
                            const std::function<void(int64_t, const Tensor&)>& take);

}  // namespace onnxc
