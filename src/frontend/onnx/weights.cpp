#include "frontend/onnx/weights.h"

#include <utility>

namespace onnxc::frontend::onnx {
namespace {

using Change = std::function<void(Tensor&)>;

void change_in(Graph& graph, const Change& change);

void change_in(std::vector<Attribute>& attributes, const Change& change) {
  for (Attribute& attribute : attributes) {
    for (Tensor& tensor : attribute.tensors) change(tensor);
    for (std::shared_ptr<const Graph>& body : attribute.graphs) {
      auto copy = std::make_shared<Graph>(*body);
      change_in(*copy, change);
      body = std::move(copy);
    }
  }
}

void change_in(Graph& graph, const Change& change) {
  for (auto& [name, tensor] : graph.initializers) change(tensor);
  for (Node& node : graph.nodes) change_in(node.attributes, change);
}

}  // namespace

void change_weights(Model& model, const Change& change) {
  const Change unless_strings = [&](Tensor& tensor) {
    if (tensor.dtype() != DType::String) change(tensor);
  };
  change_in(model.graph, unless_strings);
  for (Function& function : model.functions) {
    change_in(function.defaults, unless_strings);
    for (Node& node : function.nodes) change_in(node.attributes, unless_strings);
  }
}

}  // namespace onnxc::frontend::onnx
