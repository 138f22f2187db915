// How the nodes of one ONNX graph depend on each other. A node also reads what its bodies read.
#pragma once

#include <string_view>
#include <vector>

#include "frontend/onnx/model.h"

namespace onnxc::frontend {

std::vector<const onnx::Graph*> bodies_of(const onnx::Node& node);

// The names that the node's bodies take from around them, each once.
std::vector<std::string_view> captured_names(const onnx::Node& node);

struct NodeOrder {
  // Each node after those that it reads from, and otherwise in the file's order. That does not hold
  // within a cycle.
  std::vector<int> nodes;
  std::vector<std::vector<int>> cycles;  // No two share a node.
};

// Takes time linear in the size of the graph with its bodies.
NodeOrder order_nodes(const onnx::Graph& graph);

}  // namespace onnxc::frontend
