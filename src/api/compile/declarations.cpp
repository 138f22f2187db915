#include "api/compile/declarations.h"

#include <set>
#include <string_view>
#include <unordered_map>

namespace onnxc::api {
namespace {

void record_axes(const std::vector<onnx::ValueInfo>& declared, std::vector<plan::Port>& ports) {
  std::unordered_map<std::string_view, const onnx::ValueType*> types;
  for (const auto& [name, type] : declared) types.emplace(name, &type);
  for (plan::Port& port : ports) {
    const auto& shape = types.at(port.name)->shape;
    if (!shape) continue;
    for (const auto& [extent, name] : *shape)
      port.declared_axes.push_back({extent.value_or(plan::kNone), name});
  }
}

void add_constant_names(const onnx::Graph& graph, std::set<std::string>& names) {
  for (const onnx::NamedTensor& initializer : graph.initializers) names.insert(initializer.name);
  for (const onnx::Node& node : graph.nodes) {
    if (node.op_type == "Constant") names.insert(node.outputs.begin(), node.outputs.end());
    for (const onnx::Attribute& attribute : node.attributes)
      for (const auto& body : attribute.graphs) add_constant_names(*body, names);
  }
}

}  // namespace

void record_declarations(const onnx::Model& model, plan::Plan& plan) {
  record_axes(model.graph.inputs, plan.inputs);
  record_axes(model.graph.outputs, plan.outputs);
  // The empty name tells a model without constants from a program of format 1, which names none.
  std::set<std::string> constants = {""};
  add_constant_names(model.graph, constants);
  plan.constant_names.assign(constants.begin(), constants.end());
  plan.about = {.producer = model.producer,
                .domain = model.domain,
                .version = model.version,
                .description = model.description,
                .graph_description = model.graph.description};
  for (const auto& [key, value] : model.metadata) plan.about.metadata.push_back({key, value});
}

}  // namespace onnxc::api
