#include "ort/graph_reader.h"

#include <algorithm>
#include <initializer_list>
#include <string_view>
#include <unordered_set>
#include <utility>

#include "ort/values.h"

namespace onnxc::ort {
namespace {

using Infos = std::vector<const OrtValueInfo*>;
using Type = onnx::Attribute::Type;

std::string name_of(Api api, const OrtValueInfo* info) {
  return info == nullptr ? "" : api.get<const char*>(api->GetValueInfoName, info);
}

std::vector<onnx::ValueInfo> describe(Api api, const Infos& infos) {
  std::vector<onnx::ValueInfo> values;
  for (const OrtValueInfo* info : infos) {
    const OrtTypeInfo* type = nullptr;
    // An output that is left out has no type to ask for.
    if (info != nullptr) api->ReleaseStatus(api->GetValueInfoTypeInfo(info, &type));
    values.push_back({name_of(api, info), read_type(api, type)});
  }
  return values;
}

Infos node_inputs(Api api, const OrtNode* node) {
  return api.list<OrtValueInfo>(api->Node_GetNumInputs, api->Node_GetInputs, node);
}

Infos node_outputs(Api api, const OrtNode* node) {
  return api.list<OrtValueInfo>(api->Node_GetNumOutputs, api->Node_GetOutputs, node);
}

// With those that its bodies read.
Infos all_node_inputs(Api api, const OrtNode* node) {
  Infos all =
      api.list<OrtValueInfo>(api->Node_GetNumImplicitInputs, api->Node_GetImplicitInputs, node);
  const Infos given = node_inputs(api, node);
  all.insert(all.end(), given.begin(), given.end());
  return all;
}

std::string domain_of(std::string domain) { return domain == "ai.onnx" ? "" : std::move(domain); }

template <class Element>
std::vector<Element> read_elements(Api api, const OrtOpAttr* attribute, OrtOpAttrType type) {
  size_t bytes = 0;
  // With no room it fails, and says how much it needs.
  api->ReleaseStatus(api->ReadOpAttr(attribute, type, nullptr, 0, &bytes));
  std::vector<Element> elements(bytes / sizeof(Element));
  if (bytes != 0) api.check(api->ReadOpAttr(attribute, type, elements.data(), bytes, &bytes));
  return elements;
}

// Each is ended by a zero.
std::vector<std::string> split_strings(const std::vector<char>& joined) {
  std::vector<std::string> strings;
  for (auto start = joined.begin(); start < joined.end(); ++start) {
    const auto end = std::find(start, joined.end(), '\0');
    strings.emplace_back(std::exchange(start, end), end);
  }
  return strings;
}

onnx::Attribute read_attribute(Api api, const OrtOpAttr* source) {
  onnx::Attribute attribute = {.name = api.get<const char*>(api->OpAttr_GetName, source)};
  OrtOpAttrType type = ORT_OP_ATTR_UNDEFINED;
  api->ReleaseStatus(api->OpAttr_GetType(source, &type));
  if (type == ORT_OP_ATTR_INT || type == ORT_OP_ATTR_INTS) {
    attribute.type = type == ORT_OP_ATTR_INT ? Type::Int : Type::Ints;
    attribute.ints = read_elements<int64_t>(api, source, type);
  } else if (type == ORT_OP_ATTR_FLOAT || type == ORT_OP_ATTR_FLOATS) {
    attribute.type = type == ORT_OP_ATTR_FLOAT ? Type::Float : Type::Floats;
    attribute.floats = read_elements<float>(api, source, type);
  } else if (type == ORT_OP_ATTR_STRING) {
    const std::vector<char> text = read_elements<char>(api, source, type);
    attribute.type = Type::String;
    attribute.strings.emplace_back(text.begin(), text.end());
  } else if (type == ORT_OP_ATTR_STRINGS) {
    attribute.type = Type::Strings;
    attribute.strings = split_strings(read_elements<char>(api, source, type));
  } else if (type == ORT_OP_ATTR_TENSOR) {
    const auto value =
        own(api, api.get<OrtValue*>(api->OpAttr_GetTensorAttributeAsOrtValue, source));
    attribute.type = Type::Tensor;
    attribute.tensors.push_back(read_tensor(api, value.get(), value));
  }
  return attribute;
}

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

// Whether numbers of the node, or the columns of an output, come one for each of these strings.
bool is_counted(const onnx::Attribute& list, const onnx::Node& node,
                const std::vector<onnx::ValueInfo>& outputs) {
  const size_t count = list.strings.size();
  const auto as_many = [&](const onnx::Attribute& other) {
    return other.ints.size() == count || other.floats.size() == count ||
           (other.tensors.size() == 1 && std::cmp_equal(other.tensors.front().size(), count));
  };
  const auto as_wide = [&](const onnx::ValueInfo& output) {
    const auto& shape = output.type.shape;
    return shape && !shape->empty() && shape->back().value == static_cast<int64_t>(count);
  };
  if (is_one_of(list.name, {"keys_strings", "values_strings", "cats_strings"}) &&
      std::any_of(node.attributes.begin(), node.attributes.end(), as_many))
    return true;
  return is_one_of(list.name, {"cats_strings", "classlabels_strings", "string_vocabulary"}) &&
         std::any_of(outputs.begin(), outputs.end(), as_wide);
}

void doubt_string_lists(onnx::Node& node, const std::vector<onnx::ValueInfo>& outputs) {
  for (onnx::Attribute& list : node.attributes) {
    // The definitions check the words in these.
    if (is_one_of(list.name, {"activations", "nodes_modes"})) continue;
    if (list.strings.size() > 1 && !is_counted(list, node, outputs)) list.type = Type::Undefined;
  }
}

// Builds one graph, within those that `outer` builds.
class GraphReader {
 public:
  GraphReader(Api api, const ReadingRules& rules, const GraphReader* outer = nullptr)
      : api_(api), rules_(rules), outer_(outer) {}

  onnx::Graph read(const OrtGraph* source) && {
    const bool is_body = outer_ != nullptr;
    if (is_body) {
      graph_.inputs = inputs_of(api_, source);
      for (const OrtValueInfo* info : api_.list<OrtValueInfo>(api_->Graph_GetNumInitializers,
                                                              api_->Graph_GetInitializers, source))
        add_initializer(info);
    }
    const Infos outputs =
        api_.list<OrtValueInfo>(api_->Graph_GetNumOutputs, api_->Graph_GetOutputs, source);
    graph_.outputs = describe(api_, outputs);
    add_constants(outputs);
    for (const OrtNode* node : nodes_of(api_, source)) {
      const Infos inputs = all_node_inputs(api_, node);
      add_constants(inputs);
      graph_.nodes.push_back(read(node));
      if (is_body) continue;
      for (const Infos& infos : {inputs, node_outputs(api_, node)})
        for (onnx::ValueInfo& value : describe(api_, infos)) graph_.value_info.push_back(value);
    }
    return std::move(graph_);
  }

  onnx::Node read(const OrtNode* source) const {
    onnx::Node node = {.name = api_.get<const char*>(api_->Node_GetName, source),
                       .op_type = api_.get<const char*>(api_->Node_GetOperatorType, source),
                       .domain = domain_of(api_.get<const char*>(api_->Node_GetDomain, source))};
    for (const OrtValueInfo* info : node_inputs(api_, source))
      node.inputs.push_back(name_of(api_, info));
    for (const OrtValueInfo* info : node_outputs(api_, source))
      node.outputs.push_back(name_of(api_, info));
    for (const OrtOpAttr* attribute :
         api_.list<OrtOpAttr>(api_->Node_GetNumAttributes, api_->Node_GetAttributes, source))
      node.attributes.push_back(read_attribute(api_, attribute));
    // Their order is that of a hash table, and must not change the key in the compile cache.
    std::sort(node.attributes.begin(), node.attributes.end(),
              [](const auto& a, const auto& b) { return a.name < b.name; });
    if (rules_.doubts_string_lists) doubt_string_lists(node, outputs_of(api_, source));
    add_bodies(source, node);
    return node;
  }

 private:
  void add_bodies(const OrtNode* source, onnx::Node& node) const {
    std::vector<const OrtGraph*> bodies(api_.get<size_t>(api_->Node_GetNumSubgraphs, source));
    if (bodies.empty()) return;
    std::vector<const char*> names(bodies.size());
    api_.check(api_->Node_GetSubgraphs(source, bodies.data(), bodies.size(), names.data()));
    for (onnx::Attribute& attribute : node.attributes) {
      const auto name = std::find(names.begin(), names.end(), attribute.name);
      if (name == names.end()) continue;
      attribute.type = Type::Graph;
      attribute.graphs = {std::make_shared<const onnx::Graph>(
          GraphReader(api_, rules_, this).read(bodies[name - names.begin()]))};
    }
  }

  bool sees(const std::string& name) const {
    return initialized_.contains(name) || (outer_ != nullptr && outer_->sees(name));
  }

  void add_constants(const Infos& used) {
    for (const OrtValueInfo* info : used) {
      if (info != nullptr && api_.get<bool>(api_->ValueInfo_IsConstantInitializer, info) &&
          !sees(name_of(api_, info)))
        add_initializer(info);
    }
  }

  std::optional<Tensor> load(const OrtValueInfo* info) const {
    const OrtValue* value = nullptr;
    OrtStatus* failure = api_->ValueInfo_GetInitializerValue(info, &value);
    if (failure != nullptr && api_.get<bool>(api_->ValueInfo_IsFromOuterScope, info)) {
      api_->ReleaseStatus(failure);
      rules_.on_unloadable(name_of(api_, info));
      return Tensor();
    }
    api_.check(failure);
    return value == nullptr ? std::nullopt : std::optional(read_tensor(api_, value));
  }

  void add_initializer(const OrtValueInfo* info) {
    const std::string name = name_of(api_, info);
    std::optional<Tensor> tensor = rules_.substitute ? rules_.substitute(name) : std::nullopt;
    if (!tensor) tensor = load(info);
    if (tensor && initialized_.insert(name).second) graph_.initializers.push_back({name, *tensor});
  }

  Api api_;
  const ReadingRules& rules_;
  const GraphReader* outer_;
  onnx::Graph graph_;
  std::unordered_set<std::string> initialized_;
};

}  // namespace

onnx::Model read_graph(Api api, const OrtGraph* graph, const ReadingRules& rules) {
  onnx::Model model = {.ir_version = api.get<int64_t>(api->Graph_GetOnnxIRVersion, graph),
                       .graph = GraphReader(api, rules).read(graph)};
  std::vector<const char*> domains(api.get<size_t>(api->Graph_GetNumOperatorSets, graph));
  std::vector<int64_t> versions(domains.size());
  api.check(api->Graph_GetOperatorSets(graph, domains.data(), versions.data(), domains.size()));
  for (size_t i = 0; i < domains.size(); ++i)
    model.opsets.push_back({domain_of(domains[i]), versions[i]});
  std::sort(model.opsets.begin(), model.opsets.end(),
            [](const auto& a, const auto& b) { return a.domain < b.domain; });
  return model;
}

onnx::Node read_node(Api api, const OrtNode* node, const ReadingRules& rules) {
  return GraphReader(api, rules).read(node);
}

std::vector<const OrtNode*> nodes_of(Api api, const OrtGraph* graph) {
  return api.list<OrtNode>(api->Graph_GetNumNodes, api->Graph_GetNodes, graph);
}

std::vector<onnx::ValueInfo> inputs_of(Api api, const OrtGraph* graph) {
  return describe(api,
                  api.list<OrtValueInfo>(api->Graph_GetNumInputs, api->Graph_GetInputs, graph));
}

std::vector<onnx::ValueInfo> inputs_of(Api api, const OrtNode* node) {
  return describe(api, node_inputs(api, node));
}

std::vector<onnx::ValueInfo> outputs_of(Api api, const OrtNode* node) {
  return describe(api, node_outputs(api, node));
}

}  // namespace onnxc::ort
