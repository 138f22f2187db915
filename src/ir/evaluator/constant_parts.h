// Constants that may be large: computed a part at a time, or only if that is quick.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "ir/graph.h"

namespace onnxc::inline ir {

// Gives `take` consecutive runs of the elements of `evaluate_constant(graph, id)`, each with the
// position of its first byte. There is only one if more would save no memory.
void for_each_constant_part(const Graph& graph, ValueId id,
                            const std::function<void(int64_t, const Tensor&)>& take);

// As `evaluate_constant`, unless that takes far more work than reading the model's own constants.
std::optional<Tensor> fold_within_limit(const Graph& graph, ValueId id);

}  // namespace onnxc::inline ir
