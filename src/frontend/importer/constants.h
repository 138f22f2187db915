// Computes values of a growing graph that depend on constants alone, when a definition needs them.
#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"

namespace onnxc::frontend {

class Constants {
 public:
  explicit Constants(const Graph& graph) : graph_(graph) {}

  std::optional<Tensor> evaluate(Value value);  // Leaves long work to the run.

  // Makes a constant of a short list of integers, which may be part of a shape. The builder then
  // knows its elements even once they are mixed with dimensions. Other values stay as they are.
  Value fold_shape_part(Value value);

 private:
  bool is_constant(ValueId id);

  const Graph& graph_;
  std::vector<bool> constant_;  // For the primitives that have been looked at.
};

}  // namespace onnxc::frontend
