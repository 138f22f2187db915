#include "compiler/declarations.h"

#include <string_view>
#include <unordered_map>

namespace onnxc {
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

}  // namespace

void record_declarations(const onnx::Model& model, plan::Plan& plan) {
  record_axes(model.graph.inputs, plan.inputs);
  record_axes(model.graph.outputs, plan.outputs);
  plan.about = {.producer = model.producer,
                .domain = model.domain,
                .version = model.version,
                .description = model.description,
                .graph_description = model.graph.description};
  for (const auto& [key, value] : model.metadata) plan.about.metadata.push_back({key, value});
}

}  // namespace onnxc
