#include "frontend/importer/catalog.h"

#include <algorithm>
#include <memory>
#include <unordered_map>
#include <utility>

namespace onnxc::frontend {
namespace {

using Arguments = std::unordered_map<std::string_view, const onnx::Attribute*>;

// Of two imports of one domain, ONNX takes the newer.
Opsets read_opsets(const std::vector<onnx::Opset>& imports) {
  Opsets opsets;
  for (const auto& [domain, version] : imports) {
    int64_t& entry = opsets.try_emplace(domain, version).first->second;
    entry = std::max(entry, version);
  }
  return opsets;
}

int64_t version_of(const Opsets& opsets, std::string_view domain) {
  const auto found = opsets.find(domain);
  return found == opsets.end() ? 0 : found->second;
}

void substitute(std::vector<onnx::Node>& nodes, const Arguments& arguments) {
  for (onnx::Node& node : nodes) {
    std::vector<onnx::Attribute> resolved;
    for (onnx::Attribute& attribute : node.attributes) {
      if (attribute.reference.empty()) {
        for (auto& body : attribute.graphs) {
          auto copy = std::make_shared<onnx::Graph>(*body);
          substitute(copy->nodes, arguments);
          body = std::move(copy);
        }
        resolved.push_back(std::move(attribute));
      } else if (const auto given = arguments.find(attribute.reference); given != arguments.end()) {
        resolved.push_back(*given->second);
        resolved.back().name = attribute.name;
      }
    }
    node.attributes = std::move(resolved);
  }
}

}  // namespace

SourceNode source_of(const onnx::Node& node, const Opsets& opsets, std::string_view prefix) {
  std::string_view name = node.name;
  for (const std::string& output : node.outputs) {
    if (name.empty()) name = output;
  }
  return {.name = std::string(prefix).append(name),
          .op_type = node.op_type,
          .opset = version_of(opsets, node.domain)};
}

Catalog::Catalog(const onnx::Model& model) : opsets_(read_opsets(model.opsets)) {
  constexpr int64_t kFirstIrWithOpsets = 3;
  if (model.ir_version < kFirstIrWithOpsets) opsets_.try_emplace("", 1);
  for (const onnx::Function& function : model.functions) {
    Opsets opsets = read_opsets(function.opsets);
    // Exporters leave out of a function what the model imports.
    if (opsets_.contains("")) opsets.try_emplace("", opsets_.at(""));
    functions_.try_emplace({function.domain, function.name, function.overload},
                           LocalFunction{&function, std::move(opsets)});
  }
}

Callee Catalog::find(const onnx::Node& node, const Opsets& opsets) const {
  const Operator* row = find_operator(node.domain, node.op_type);
  if (row != nullptr && row->first_opset <= version_of(opsets, node.domain))
    return {.builtin = row};
  const auto function = functions_.find({node.domain, node.op_type, node.overload});
  return {.function = function == functions_.end() ? nullptr : &function->second};
}

onnx::Graph instantiate(const onnx::Function& function, const onnx::Node& call) {
  Arguments arguments;
  for (const onnx::Attribute& given : call.attributes) arguments.try_emplace(given.name, &given);
  for (const onnx::Attribute& preset : function.defaults)
    arguments.try_emplace(preset.name, &preset);

  onnx::Graph graph = {.name = function.name, .nodes = function.nodes};
  substitute(graph.nodes, arguments);
  for (const std::string& name : function.inputs) graph.inputs.push_back({name});
  for (const std::string& name : function.outputs) graph.outputs.push_back({name});
  return graph;
}

}  // namespace onnxc::frontend
