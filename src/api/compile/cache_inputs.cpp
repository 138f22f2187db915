#include "api/compile/cache_inputs.h"

#include <array>
#include <string_view>
#include <unordered_set>
#include <utility>

namespace onnxc::api {

std::vector<std::string> cache_inputs(const onnx::Model& model) {
  constexpr auto kUpdatedOperands = std::to_array<std::pair<std::string_view, size_t>>({
      {"GroupQueryAttention", 3},
      {"GroupQueryAttention", 4},
      {"ScatterElements", 0},
      {"ScatterND", 0},
      {"TensorScatter", 0},
  });
  std::unordered_set<std::string_view> updated;
  for (const onnx::Node& node : model.graph.nodes) {
    for (const auto& [op_type, operand] : kUpdatedOperands)
      if (node.op_type == op_type && operand < node.inputs.size())
        updated.insert(node.inputs[operand]);
  }
  std::vector<std::string> names;
  for (const onnx::ValueInfo& input : model.graph.inputs)
    if (updated.contains(input.name)) names.push_back(input.name);
  return names;
}

}  // namespace onnxc::api
