#include "tools/inputs/index_bounds.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <unordered_map>

#include "frontend/importer/node_order.h"

namespace onnxc::tools {
namespace {

// The values of their first operand come out unchanged.
constexpr auto kPassing =
    std::to_array<std::string_view>({"Cast", "Expand", "Flatten", "Identity", "Reshape", "Slice",
                                     "Squeeze", "Transpose", "Unsqueeze"});

int64_t axis_of(const onnx::Node& node) {
  for (const onnx::Attribute& attribute : node.attributes)
    if (attribute.name.ends_with("axis") && attribute.name != "quantize_axis" &&
        !attribute.ints.empty())
      return attribute.ints.front();
  return 0;
}

}  // namespace

std::map<std::string, int64_t> index_bounds(const onnx::Graph& graph) {
  std::unordered_map<std::string_view, const Tensor*> tables;
  std::unordered_map<std::string_view, std::string> sources;  // The input that a value holds.
  for (const auto& [name, tensor] : graph.initializers) tables[name] = &tensor;
  for (const onnx::ValueInfo& input : graph.inputs) sources[input.name] = input.name;

  std::map<std::string, int64_t> bounds;
  for (const int index : frontend::order_nodes(graph).nodes) {
    const onnx::Node& node = graph.nodes[index];
    if (node.inputs.empty() || node.outputs.empty()) continue;
    const auto table = tables.find(node.inputs[0]);
    const bool keeps_shape =
        node.op_type == "Cast" || node.op_type == "Identity" || node.op_type == "DequantizeLinear";
    if (table != tables.end() && keeps_shape) {
      tables.emplace(node.outputs[0], table->second);
    } else if (table != tables.end() &&
               (node.op_type == "Gather" || node.op_type == "GatherBlockQuantized") &&
               node.inputs.size() > 1 && sources.contains(node.inputs[1])) {
      const Extents& extents = table->second->extents();
      const int64_t axis = axis_of(node) + (axis_of(node) < 0 ? std::ssize(extents) : 0);
      if (axis < 0 || axis >= std::ssize(extents)) continue;
      int64_t& bound = bounds.try_emplace(sources[node.inputs[1]], extents[axis]).first->second;
      bound = std::min(bound, extents[axis]);
    } else if (sources.contains(node.inputs[0]) &&
               std::count(kPassing.begin(), kPassing.end(), node.op_type) != 0) {
      sources.emplace(node.outputs[0], sources[node.inputs[0]]);
    }
  }
  return bounds;
}

}  // namespace onnxc::tools
