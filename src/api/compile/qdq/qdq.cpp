#include "api/compile/qdq/qdq.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "api/compile/precision_choice.h"
#include "api/compile/qdq/layer_nodes.h"
#include "api/compile/qdq/opset_13.h"
#include "api/compile/save.h"
#include "base/support/fp_mode_and_stack.h"
#include "base/support/interruption.h"
#include "frontend/importer/catalog.h"
#include "frontend/onnx/watched_files.h"
#include "opt/passes/rules.h"

namespace onnxc::api {
namespace {

struct Choice {
  const opt::Layer& layer;
  const opt::LayerPrecision& chosen;

  bool is_static() const {
    return layer.has_weights() && multiplies_bytes(chosen.precision) && chosen.input &&
           chosen.input->range;
  }
};

[[noreturn]] void refuse(const Choice& choice, std::string_view why) {
  const Value contraction = choice.layer.contraction;
  throw Error({.kind = Kind::BadArgument,
               .message = fmt::format("cannot write the layer '{}' in {} as QDQ: {}",
                                      choice.layer.name, name_of(choice.chosen.precision), why),
               .advice = "Give it f32 in a precision map, or let `onnxc tune --emit onnx` choose.",
               .stage = Stage::Write,
               .node = contraction.graph().source_of(contraction.id())});
}

void for_each_node(const onnx::Graph& graph, const std::function<void(const onnx::Node&)>& visit) {
  for (const onnx::Node& node : graph.nodes) {
    for (const onnx::Attribute& attribute : node.attributes)
      for (const auto& body : attribute.graphs) for_each_node(*body, visit);
    visit(node);
  }
}

// None unless it is a node that can be respelled.
std::optional<std::string> layer_name_of(const onnx::Node& node) {
  if (!node.domain.empty() ||
      (node.op_type != "MatMul" && node.op_type != "Gemm" && node.op_type != "Conv"))
    return std::nullopt;
  return printable(frontend::source_of(node, {}).name);
}

// Whether the node's own definition has changed the operand's type, or its rank from 1.
bool is_adapted(Value operand, Value contraction) {
  const auto is_own = [&](Value x) {
    const std::vector<int32_t>& origins = x.primitive().origins;
    return !origins.empty() && origins.front() == contraction.primitive().origins.at(0);
  };
  for (; is_own(operand) && operand.operand_count() > 0; operand = operand.operand(0))
    if (operand.op() == Op::Cast || operand.operand(0).rank() < 2) return true;
  return false;
}

// The compiler sees one value in its input and its output.
bool is_copy(const onnx::Node& node) {
  return node.domain.empty() && !node.inputs.empty() && !node.outputs.empty() &&
         (node.op_type == "Identity" || (node.op_type == "Dropout" && node.inputs.size() < 3));
}

std::map<std::string, std::string> find_unwritable(const onnx::Model& model,
                                                   std::span<const opt::Layer> layers) {
  std::map<std::string, int> counts;
  for_each_node(model.graph, [&](const onnx::Node& node) {
    if (const std::optional<std::string> name = layer_name_of(node)) ++counts[*name];
  });
  std::map<std::string, std::string> reasons;
  for (const opt::Layer& layer : layers) {
    const Value contraction = layer.contraction;
    if (counts[printable(contraction.graph().source_of(contraction.id()).name)] > 1) {
      reasons[layer.name] = "two nodes have its name";
    } else if (counts[layer.name] == 0) {
      reasons[layer.name] = "it is no MatMul, Gemm or Conv node outside a function";
    } else if (is_adapted(layer.input(), contraction) || is_adapted(layer.weights(), contraction)) {
      reasons[layer.name] = "its operands are not matrices or images of float32";
    }
  }
  return reasons;
}

void add_inputs(const onnx::Graph& graph, std::set<std::string>& names) {
  for (const onnx::ValueInfo& output : graph.outputs) names.insert(output.name);
  for (const onnx::Node& node : graph.nodes) {
    names.insert(node.inputs.begin(), node.inputs.end());
    for (const onnx::Attribute& attribute : node.attributes)
      for (const auto& body : attribute.graphs) add_inputs(*body, names);
  }
}

// Drops the float weights, and whatever only led from them to their layers.
void remove_unused(onnx::Graph& graph, const std::set<std::string>& used_before) {
  std::set<std::string> used;
  const auto is_dropped = [&](const std::string& name) {
    return used_before.contains(name) && !used.contains(name);
  };
  for (onnx::Node& node : graph.nodes)
    change_bodies(node, [&](onnx::Graph& body) { remove_unused(body, used_before); });
  do {
    used.clear();
    add_inputs(graph, used);
  } while (std::erase_if(graph.nodes, [&](const onnx::Node& node) {
             return !node.outputs.empty() && std::ranges::all_of(node.outputs, is_dropped);
           }) != 0);
  std::erase_if(graph.value_info, [&](const auto& each) { return is_dropped(each.name); });
  std::erase_if(graph.initializers, [&](const onnx::NamedTensor& each) {
    if (!is_dropped(each.name)) return false;
    std::erase_if(graph.inputs, [&](const auto& input) { return input.name == each.name; });
    return true;
  });
}

class Respelling {
 public:
  Respelling(const onnx::Model& model, std::span<const opt::Layer> layers,
             std::span<const opt::LayerPrecision> precisions)
      : names_(model.graph), opset_(default_opset(model)) {
    for (size_t i = 0; i < layers.size(); ++i)
      if (precisions[i].precision != Precision::F32)
        choices_.emplace(layers[i].name, Choice{layers[i], precisions[i]});
    const std::map<std::string, std::string> unwritable = find_unwritable(model, layers);
    for (const auto& [name, choice] : choices_) {
      if (unwritable.contains(name)) refuse(choice, unwritable.at(name));
      if (choice.chosen.precision == Precision::Tf32) refuse(choice, "ONNX has no such type");
    }
    for_each_node(model.graph, [&](const onnx::Node& node) {
      if (is_copy(node)) originals_[node.outputs.front()] = node.inputs.front();
    });
    for_each_node(model.graph, [&](const onnx::Node& node) {
      const Choice* choice = choice_for(node);
      if (choice != nullptr && choice->is_static() && choice->chosen.input->is_shared &&
          integer_of(node, "transA", 0) == 0)
        shared_.emplace(original_of(node.inputs.at(0)), choice);
    });
  }

  void respell(onnx::Graph& graph) {
    std::map<std::string, std::string> rounded;
    for (onnx::Node& node : std::exchange(graph.nodes, {})) {
      check_interruption();
      change_bodies(node, [&](onnx::Graph& body) { respell(body); });
      const Choice* choice = choice_for(node);
      for (std::string& input : node.inputs) {
        const auto shared = shared_.find(original_of(input));
        if (shared == shared_.end() || is_copy(node) || (choice != nullptr && choice->is_static()))
          continue;
        if (!rounded.contains(input)) {
          NodeWriter writer(graph, names_, input);
          rounded[input] = write_shared_input(writer, input, shared->second->layer,
                                              *shared->second->chosen.input);
        }
        input = rounded[input];
      }
      NodeWriter writer(graph, names_, choice != nullptr ? choice->layer.name : "");
      if (choice == nullptr || !write_layer(writer, node, choice->layer, choice->chosen, opset_))
        graph.nodes.push_back(std::move(node));
    }
  }

 private:
  const Choice* choice_for(const onnx::Node& node) const {
    const std::optional<std::string> name = layer_name_of(node);
    return name && choices_.contains(*name) ? &choices_.at(*name) : nullptr;
  }

  // Sibling bodies may use the same names in another order, so the steps are counted.
  std::string original_of(std::string name) const {
    for (size_t i = 0; i < originals_.size() && originals_.contains(name); ++i)
      name = originals_.at(name);
    return name;
  }

  UsedNames names_;
  int64_t opset_;
  std::map<std::string, Choice> choices_;         // By layer.
  std::map<std::string, const Choice*> shared_;   // By the original of the input.
  std::map<std::string, std::string> originals_;  // By copy.
};

onnx::Model as_qdq(const onnx::Model& source, const CompileOptions& options) {
  onnx::Model model = source;
  upgrade_to_opset_13(model);
  const std::shared_ptr<Graph> graph = frontend::import_model(source, options.import);
  const std::vector<opt::Layer> layers = opt::find_layers(*graph);
  const std::vector<opt::LayerPrecision> precisions = choose_precisions(layers, options);
  std::set<std::string> used_before;
  add_inputs(model.graph, used_before);
  Respelling(model, layers, precisions).respell(model.graph);
  remove_unused(model.graph, used_before);
  return model;
}

}  // namespace

std::map<std::string, std::string> unwritable_layers(const onnx::Model& model,
                                                     const CompileOptions& options) {
  const std::shared_ptr<Graph> graph = frontend::import_model(model, options.import);
  return find_unwritable(model, opt::find_layers(*graph));
}

void save_as_qdq(const onnx::ModelFiles& source, const CompileOptions& options,
                 const std::string& path) {
  const frontend::ImportOptions& import = options.import;
  if (!import.shapes.empty() || !import.dims.empty()) {
    throw Error({.kind = Kind::BadArgument,
                 .message = "a QDQ model keeps the shapes that the model has",
                 .advice = "Leave out shape and dim."});
  }
  if (options.precision == Precision::F32 && !options.precision_map) {
    throw Error({.kind = Kind::BadArgument,
                 .message = "a QDQ model is one in fewer bits, and the precision is f32",
                 .advice = "Give a preset or a precision map as the precision."});
  }
  refuse_to_overwrite(source, path);
  refuse_to_overwrite_map(options, path);
  FileGroup files;
  with_fp_mode_and_stack([&] {
    const onnx::Model model =
        onnx::while_intact(source.files, [&] { return as_qdq(source.model, options); });
    onnx::write_model_file(files, model, path);
    onnx::require_intact(source.files);
  });
  files.commit();
}

}  // namespace onnxc::api
