#include "api/compile/qdq/opset_13.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "api/compile/qdq/node_writer.h"
#include "base/support/diagnostic.h"

namespace onnxc::api {
namespace {

[[noreturn]] void refuse(std::string message) {
  throw Error({.kind = Kind::UnsupportedOpset,
               .message = std::move(message),
               .advice = "Export the model in opset 13 or later, or convert it with "
                         "onnx.version_converter, and choose its precision then."});
}

void attribute_to_input(onnx::Node& node, std::string_view name, NodeWriter& writer) {
  const onnx::Attribute* attribute = find_attribute(node, name);
  if (attribute == nullptr) return;
  node.inputs.resize(1);
  node.inputs.push_back(attribute->floats.empty() ? writer.integers(attribute->ints)
                                                  : writer.number(attribute->floats.front()));
  std::erase_if(node.attributes, [&](const onnx::Attribute& each) { return each.name == name; });
}

void upgrade(onnx::Graph& graph, UsedNames& names) {
  for (onnx::Node& node : std::exchange(graph.nodes, {})) {
    change_bodies(node, [&](onnx::Graph& body) { upgrade(body, names); });
    const std::string op = node.domain.empty() ? node.op_type : "";
    NodeWriter writer(graph, names, node.name.empty() ? op : node.name);
    if (op == "Squeeze" || op == "Unsqueeze" || op == "ReduceSum")
      attribute_to_input(node, "axes", writer);
    if (op == "Split") attribute_to_input(node, "split", writer);
    if (op == "Dropout") attribute_to_input(node, "ratio", writer);
    if (const auto* mode = find_attribute(node, "coordinate_transformation_mode");
        mode != nullptr && std::ranges::count(mode->strings, "tf_half_pixel_for_nn") != 0)
      refuse(fmt::format("opset 13 lacks the mode of the Resize '{}'", node.name));
    // These took all axes from `axis` on as one.
    const bool along_rows = op == "Softmax" || op == "LogSoftmax" || op == "Hardmax";
    const int64_t axis = integer_of(node, "axis", 1);
    if (!along_rows || axis == -1 || node.inputs.empty()) {
      graph.nodes.push_back(std::move(node));
      continue;
    }
    const std::string rows = writer.node("Flatten", node.inputs, {integer_attribute("axis", axis)});
    writer.node("Reshape", {writer.node(op, {rows}), writer.node("Shape", node.inputs)});
    writer.finish_as(node);
  }
}

}  // namespace

int64_t default_opset(const onnx::Model& model) {
  const auto found = std::ranges::find(model.opsets, "", &onnx::Opset::domain);
  return found == model.opsets.end() ? 1 : found->version;
}

void upgrade_to_opset_13(onnx::Model& model) {
  constexpr int64_t kIrOfOpset13 = 7;
  constexpr int64_t kIrOfOpset21 = 10;  // Which has 4-bit integers.
  const int64_t version = default_opset(model);
  model.ir_version = std::max(model.ir_version, version >= 21 ? kIrOfOpset21 : kIrOfOpset13);
  if (version >= 13) return;
  if (version < 11 || !model.functions.empty())
    refuse(
        fmt::format("QDQ needs opset 13, and this model of opset {} cannot be upgraded", version));
  UsedNames names(model.graph);
  upgrade(model.graph, names);
  for (onnx::Opset& opset : model.opsets)
    if (opset.domain.empty()) opset.version = 13;
}

}  // namespace onnxc::api
