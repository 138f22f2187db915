// Appends nodes and constants to an ONNX graph, under names that the model does not use.
#pragma once

#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/onnx/model.h"

namespace onnxc::api {

onnx::Attribute integer_attribute(std::string name, int64_t value);
onnx::Attribute integers_attribute(std::string name, std::vector<int64_t> values);
const onnx::Attribute* find_attribute(const onnx::Node& node, std::string_view name);
int64_t integer_of(const onnx::Node& node, std::string_view name, int64_t fallback);

// Gives each body of the node to `change`, as a copy that then takes its place.
template <class Change>
void change_bodies(onnx::Node& node, const Change& change) {
  for (onnx::Attribute& attribute : node.attributes) {
    for (std::shared_ptr<const onnx::Graph>& body : attribute.graphs) {
      auto copy = std::make_shared<onnx::Graph>(*body);
      change(*copy);
      body = std::move(copy);
    }
  }
}

// The names of all nodes and values of a graph and its bodies.
class UsedNames {
 public:
  explicit UsedNames(const onnx::Graph& graph) { add(graph); }
  std::string fresh(const std::string& wanted);

 private:
  void add(const onnx::Graph& graph);
  std::set<std::string> names_;
};

// Its functions return the name of the new value.
class NodeWriter {
 public:
  NodeWriter(onnx::Graph& graph, UsedNames& names, std::string prefix)
      : graph_(graph), names_(names), prefix_(std::move(prefix)) {}

  std::string node(std::string op_type, std::vector<std::string> inputs,
                   std::vector<onnx::Attribute> attributes = {});
  std::string constant(Tensor tensor);
  std::string number(double value, DType dtype = DType::F32);
  std::string integers(const std::vector<int64_t>& values);
  // Shaped to broadcast along the axis that has `trailing` others after it.
  std::string numbers(std::span<const float> values, int trailing = 0);

  // The last node stands for `original` from now on: it takes its output's name.
  void finish_as(const onnx::Node& original) { graph_.nodes.back().outputs = original.outputs; }

 private:
  onnx::Graph& graph_;
  UsedNames& names_;
  std::string prefix_;
};

}  // namespace onnxc::api
