// What an ONNX graph says about its values: which are indices, masks or random.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "frontend/onnx/model.h"

namespace onnxc::tools {

// For each input that indexes a table of the model, as token ids do, the rows of the shortest one.
std::map<std::string, int64_t> index_bounds(const onnx::Graph& graph);

// 0 or 1: what to fill the input with so that it hides the least. None if the graph does not tell.
// Hugging Face's masks keep a token where they are 1, and PyTorch's padding masks hide it there.
std::optional<double> value_that_hides_nothing(const onnx::Graph& graph, const std::string& input);

// Whether the node of `graph`, or one in its bodies, draws random numbers.
bool draws(const onnx::Node& node, const onnx::Graph& graph);

// All values that depend on such a node. No two engines draw the same numbers, whatever the seed.
std::set<std::string> random_values(const onnx::Graph& graph);

}  // namespace onnxc::tools
