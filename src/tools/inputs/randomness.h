// Finds what is random in a model. No two engines draw the same numbers, whatever the seed.
#pragma once

#include <set>
#include <string>

#include "frontend/onnx/model.h"

namespace onnxc::tools {

// Whether the node of `graph`, or one in its bodies, draws random numbers.
bool draws(const onnx::Node& node, const onnx::Graph& graph);

// The names of all values that depend on such a node.
std::set<std::string> random_values(const onnx::Graph& graph);

}  // namespace onnxc::tools
