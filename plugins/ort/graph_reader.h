// Reads ONNX Runtime's graphs. Weights are borrowed, and last only as long as the graph does.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "frontend/onnx/model.h"
#include "ort/ort_api.h"

namespace onnxc::ort {

struct ReadingRules {
  // What stands for the constant of this name, if anything does.
  std::function<std::optional<Tensor>(const std::string&)> substitute;
  // ONNX Runtime cannot load an outer graph's external data for a body that it offers. Such a
  // constant is read as an empty tensor, and this is told.
  std::function<void(const std::string&)> on_unloadable = [](const std::string&) {};
  // ONNX Runtime joins a list of strings with zeros, and does not say how many there are. If this
  // is set, a list counts as read only if something else shows that no string held a zero.
  bool doubts_string_lists = false;
};

// The model has the graph's nodes, in order, and its outputs. Its initializers are the constant
// ones that those use. It lists no inputs: `value_info` has the types of all values. An attribute
// that cannot be read is of Type::Undefined.
onnx::Model read_graph(Api api, const OrtGraph* graph, const ReadingRules& rules);

onnx::Node read_node(Api api, const OrtNode* node, const ReadingRules& rules);
std::vector<const OrtNode*> nodes_of(Api api, const OrtGraph* graph);
std::vector<onnx::ValueInfo> inputs_of(Api api, const OrtGraph* graph);
std::vector<onnx::ValueInfo> inputs_of(Api api, const OrtNode* node);
std::vector<onnx::ValueInfo> outputs_of(Api api, const OrtNode* node);

}  // namespace onnxc::ort
