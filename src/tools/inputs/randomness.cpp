#include "tools/inputs/randomness.h"

#include <algorithm>
#include <string_view>

#include "frontend/importer/node_order.h"

namespace onnxc::tools {
namespace {

// Exporters leave a Dropout in, with its training mode a constant false.
bool is_constant_false(const std::string& name, const onnx::Graph& graph) {
  const auto is_false = [](const Tensor& flag) {
    return flag.dtype() == DType::Bool && flag.size() == 1 && flag.to_integers().front() == 0;
  };
  for (const auto& [initialized, tensor] : graph.initializers)
    if (initialized == name) return is_false(tensor);
  for (const onnx::Node& node : graph.nodes) {
    if (node.op_type == "Constant" && node.outputs == std::vector{name} && !node.attributes.empty())
      return std::any_of(node.attributes[0].tensors.begin(), node.attributes[0].tensors.end(),
                         is_false);
  }
  return false;
}

}  // namespace

bool draws(const onnx::Node& node, const onnx::Graph& graph) {
  const std::string& op = node.op_type;
  if (node.domain.empty() && (op.starts_with("Random") || op == "Bernoulli" || op == "Multinomial"))
    return true;
  if (op == "Dropout")
    return node.inputs.size() > 2 && !node.inputs[2].empty() &&
           !is_constant_false(node.inputs[2], graph);
  for (const onnx::Graph* body : frontend::bodies_of(node)) {
    for (const onnx::Node& inner : body->nodes)
      if (draws(inner, *body) && draws(inner, graph)) return true;
  }
  return false;
}

std::set<std::string> random_values(const onnx::Graph& graph) {
  std::set<std::string> random;
  const auto is_random = [&](std::string_view name) {
    return !name.empty() && random.contains(std::string(name));
  };
  for (const int index : frontend::order_nodes(graph).nodes) {
    const onnx::Node& node = graph.nodes[index];
    const std::vector<std::string_view> captured = frontend::captured_names(node);
    if (draws(node, graph) || std::any_of(node.inputs.begin(), node.inputs.end(), is_random) ||
        std::any_of(captured.begin(), captured.end(), is_random))
      random.insert(node.outputs.begin(), node.outputs.end());
  }
  return random;
}

}  // namespace onnxc::tools
