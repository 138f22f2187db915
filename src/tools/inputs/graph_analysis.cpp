#include "tools/inputs/graph_analysis.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <unordered_map>

#include "base/tensor/rows.h"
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

constexpr double kHiddenScore = -1e3;  // Softmax gives nothing to a score that is lowered so far.

// If all the elements of their first operand are one number, so are those of their result.
constexpr auto kKeeping = std::to_array<std::string_view>(
    {"Cast", "CastLike", "Expand", "Flatten", "Gather", "Identity", "MaxPool", "ReduceMax",
     "ReduceMin", "Reshape", "Resize", "Slice", "Squeeze", "Tile", "Transpose", "Unsqueeze"});

// A tensor whose elements are all one number.
struct Uniform {
  double value = 0;
  bool from_mask = false;
};
using Known = std::optional<Uniform>;

Known uniform_of(const Tensor& tensor) {
  const DType dtype = tensor.dtype();
  if (tensor.size() == 0 || !(is_float(dtype) || is_integer(dtype) || dtype == DType::Bool))
    return std::nullopt;
  const auto first = read_element<double>(tensor, 0);
  for (int64_t i = 1; i < tensor.size(); ++i)
    if (read_element<double>(tensor, i) != first) return std::nullopt;
  return Uniform{first};
}

// Of a Constant, or of a ConstantOfShape, which is 0 unless it says otherwise.
Known constant_of(const onnx::Node& node) {
  if (node.attributes.empty()) return Uniform{0};
  const onnx::Attribute& value = node.attributes.front();
  if (value.tensors.size() == 1) return uniform_of(value.tensors.front());
  if (value.floats.size() == 1) return Uniform{value.floats.front()};
  if (value.ints.size() == 1) return Uniform{static_cast<double>(value.ints.front())};
  return std::nullopt;
}

std::optional<double> combine(std::string_view op, double a, double b) {
  const auto truth = [](bool holds) { return holds ? 1.0 : 0.0; };
  if (op == "Add") return a + b;
  if (op == "Sub") return a - b;
  if (op == "Mul") return a * b;
  if (op == "Min" || op == "And") return std::min(a, b);
  if (op == "Max" || op == "Or") return std::max(a, b);
  if (op == "Xor") return truth(a != b);
  if (op == "Equal") return truth(a == b);
  if (op == "Less") return truth(a < b);
  if (op == "LessOrEqual") return truth(a <= b);
  if (op == "Greater") return truth(a > b);
  if (op == "GreaterOrEqual") return truth(a >= b);
  return std::nullopt;
}

// Follows a mask that is filled with one number through the graph.
class Filling {
 public:
  Filling(const onnx::Graph& graph, const std::string& input, double value) {
    for (const auto& [name, tensor] : graph.initializers) known_[name] = uniform_of(tensor);
    known_[input] = Uniform{value, true};
    for (const int index : frontend::order_nodes(graph).nodes) {
      const onnx::Node& node = graph.nodes[index];
      if (node.outputs.empty()) continue;
      const Known result = known_[node.outputs.front()] = follow(node);
      if (result && result->from_mask && result->value <= kHiddenScore) ++hidings_;
    }
  }

  // How often the mask sinks every score, or puts a constant in the place of data.
  int hidings() const { return hidings_; }

 private:
  Known operand(const onnx::Node& node, size_t index) {
    return index < node.inputs.size() ? known_[node.inputs[index]] : std::nullopt;
  }

  Known follow(const onnx::Node& node) {
    const std::string& op = node.op_type;
    const Known a = operand(node, 0);
    const Known b = operand(node, 1);
    if (op == "Constant" || op == "ConstantOfShape") return constant_of(node);
    if (op == "Where") return a ? choose(*a, b, operand(node, 2)) : std::nullopt;
    if (op == "Attention") {
      const Known keeps = operand(node, 3);
      if (keeps && keeps->from_mask && keeps->value == 0) ++hidings_;
      return std::nullopt;
    }
    if (std::count(kKeeping.begin(), kKeeping.end(), op) != 0) return a;
    if (a && op == "Not") return Uniform{a->value == 0 ? 1.0 : 0.0, a->from_mask};
    if (a && op == "Neg") return Uniform{-a->value, a->from_mask};
    if (node.inputs.size() != 2 || (!a && !b)) return std::nullopt;
    if (!a || !b) return absorb(op, a ? *a : *b);
    const std::optional<double> value = combine(op, a->value, b->value);
    return value ? Known({*value, a->from_mask || b->from_mask}) : std::nullopt;
  }

  Known choose(Uniform condition, Known if_true, Known if_false) {
    const Known chosen = condition.value != 0 ? if_true : if_false;
    if (!chosen) return std::nullopt;
    if (condition.from_mask && !(if_true && if_false)) ++hidings_;
    return Uniform{chosen->value, chosen->from_mask || condition.from_mask};
  }

  // Where one operand settles the result.
  Known absorb(std::string_view op, Uniform operand) {
    if (op == "Mul" && operand.value == 0 && operand.from_mask) ++hidings_;
    const bool settles =
        op == "Or" ? operand.value != 0 : (op == "And" || op == "Mul") && operand.value == 0;
    return settles ? Known(operand) : std::nullopt;
  }

  std::unordered_map<std::string_view, Known> known_;
  int hidings_ = 0;
};

// Exporters leave a Dropout in, with its training mode a constant false.
bool is_constant_false(const std::string& name, const onnx::Graph& graph) {
  const auto is_false = [](const Tensor& flag) {
    return flag.dtype() == DType::Bool && flag.size() == 1 && flag.to_integers().front() == 0;
  };
  for (const auto& [initialized, tensor] : graph.initializers)
    if (initialized == name) return is_false(tensor);
  for (const onnx::Node& node : graph.nodes) {
    if (node.op_type == "Constant" && node.outputs == std::vector{name} && !node.attributes.empty())
      return std::any_of(node.attributes[0].tensors.begin(), node.attributes[0].tensors.end(),
                         is_false);
  }
  return false;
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

std::optional<double> value_that_hides_nothing(const onnx::Graph& graph, const std::string& input) {
  const int with_zeros = Filling(graph, input, 0).hidings();
  const int with_ones = Filling(graph, input, 1).hidings();
  if (with_zeros == with_ones) return std::nullopt;
  return with_zeros < with_ones ? 0 : 1;
}

bool draws(const onnx::Node& node, const onnx::Graph& graph) {
  const std::string& op = node.op_type;
  if (node.domain.empty() && (op.starts_with("Random") || op == "Bernoulli" || op == "Multinomial"))
    return true;
  if (op == "Dropout")
    return node.inputs.size() > 2 && !node.inputs[2].empty() &&
           !is_constant_false(node.inputs[2], graph);
  for (const onnx::Graph* body : frontend::bodies_of(node)) {
    for (const onnx::Node& inner : body->nodes)
      if (draws(inner, *body) && draws(inner, graph)) return true;
  }
  return false;
}

std::set<std::string> random_values(const onnx::Graph& graph) {
  std::set<std::string> random;
  const auto is_random = [&](std::string_view name) {
    return !name.empty() && random.contains(std::string(name));
  };
  for (const int index : frontend::order_nodes(graph).nodes) {
    const onnx::Node& node = graph.nodes[index];
    const std::vector<std::string_view> captured = frontend::captured_names(node);
    if (draws(node, graph) || std::any_of(node.inputs.begin(), node.inputs.end(), is_random) ||
        std::any_of(captured.begin(), captured.end(), is_random))
      random.insert(node.outputs.begin(), node.outputs.end());
  }
  return random;
}

}  // namespace onnxc::tools
