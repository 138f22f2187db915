#include "api/compile/qdq/node_writer.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace onnxc::api {

onnx::Attribute integer_attribute(std::string name, int64_t value) {
  return {.name = std::move(name), .type = onnx::Attribute::Type::Int, .ints = {value}};
}

onnx::Attribute integers_attribute(std::string name, std::vector<int64_t> values) {
  return {.name = std::move(name), .type = onnx::Attribute::Type::Ints, .ints = std::move(values)};
}

const onnx::Attribute* find_attribute(const onnx::Node& node, std::string_view name) {
  const auto found = std::ranges::find(node.attributes, name, &onnx::Attribute::name);
  return found == node.attributes.end() ? nullptr : &*found;
}

int64_t integer_of(const onnx::Node& node, std::string_view name, int64_t fallback) {
  const onnx::Attribute* attribute = find_attribute(node, name);
  return attribute == nullptr || attribute->ints.empty() ? fallback : attribute->ints.front();
}

void UsedNames::add(const onnx::Graph& graph) {
  for (const onnx::NamedTensor& each : graph.initializers) names_.insert(each.name);
  for (const onnx::ValueInfo& each : graph.inputs) names_.insert(each.name);
  for (const onnx::ValueInfo& each : graph.value_info) names_.insert(each.name);
  for (const onnx::Node& node : graph.nodes) {
    names_.insert(node.name);
    names_.insert(node.outputs.begin(), node.outputs.end());
    for (const onnx::Attribute& attribute : node.attributes)
      for (const auto& body : attribute.graphs) add(*body);
  }
}

std::string UsedNames::fresh(const std::string& wanted) {
  std::string name = wanted;
  for (int i = 2; !names_.insert(name).second; ++i) name = fmt::format("{}_{}", wanted, i);
  return name;
}

std::string NodeWriter::node(std::string op_type, std::vector<std::string> inputs,
                             std::vector<onnx::Attribute> attributes) {
  std::string name = names_.fresh(prefix_ + "/" + op_type);
  graph_.nodes.push_back({.name = name,
                          .op_type = std::move(op_type),
                          .inputs = std::move(inputs),
                          .outputs = {name},
                          .attributes = std::move(attributes)});
  return name;
}

std::string NodeWriter::constant(Tensor tensor) {
  graph_.initializers.push_back({names_.fresh(prefix_ + "/constant"), std::move(tensor)});
  return graph_.initializers.back().name;
}

std::string NodeWriter::number(double value, DType dtype) {
  return constant(Tensor::of_floats(dtype, {}, {value}));
}

std::string NodeWriter::integers(const std::vector<int64_t>& values) {
  return constant(Tensor::of_integers(DType::I64, {std::ssize(values)}, values));
}

std::string NodeWriter::numbers(std::span<const float> values, int trailing) {
  Extents extents(1 + trailing, 1);
  extents.front() = std::ssize(values);
  return constant(Tensor::of_floats(DType::F32, extents, {values.begin(), values.end()}));
}

}  // namespace onnxc::api
