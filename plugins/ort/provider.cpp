#include "ort/provider.h"

#include <fmt/core.h>

#include <algorithm>

#include "api/compile/ort_options.h"
#include "base/support/text.h"
#include "frontend/importer/node_order.h"
#include "ort/fused_node.h"
#include "ort/graph_reader.h"
#include "ort/partition.h"

namespace onnxc::ort {
namespace {

// An EPContext node of another provider is left to that one.
void refuse_own_context(const onnx::Node& node) {
  if (node.op_type != "EPContext") return;
  for (const onnx::Attribute& attribute : node.attributes) {
    if (attribute.name != "source" || attribute.strings.empty() ||
        lower_case(attribute.strings.front()).find("onnxc") == std::string::npos)
      continue;
    throw Error(
        {.kind = Kind::UnsupportedOperator,
         .message = "an EPContext node holds native code, which onnxc never runs from a model",
         .advice = "Give the session the model from which this one was compiled.",
         .node = frontend::source_of(node, {})});
  }
}

api::Settings entries_of(Api api, const OrtSessionOptions* session_options) {
  const std::unique_ptr<OrtKeyValuePairs, void (*)(OrtKeyValuePairs*)> pairs(
      api.get<OrtKeyValuePairs*>(api->GetSessionOptionsConfigEntries, session_options),
      api->ReleaseKeyValuePairs);
  const char* const* keys = nullptr;
  const char* const* values = nullptr;
  size_t count = 0;
  api->GetKeyValuePairs(pairs.get(), &keys, &values, &count);
  api::Settings entries;
  for (size_t i = 0; i < count; ++i) entries.push_back({keys[i], values[i]});
  return entries;
}

// ONNX Runtime lists entries only to a provider, and a failure is a provider's only way to answer.
// python/onnxc/_compat/foreign_options.py asks.
void answer_request_for_keys(const api::Settings& entries) {
  const std::string request = std::string(api::kProviderEntryPrefix) + "list_keys";
  std::string keys = "the keys are";
  bool is_asked = false;
  for (const api::Setting& entry : entries) {
    is_asked |= entry.name == request;
    if (entry.name != request) keys += "\nkey " + entry.name;
  }
  if (is_asked) throw Error(Kind::BadArgument, keys);
}

void add_weights_of_bodies(const onnx::Node& node, std::set<std::string>& names) {
  for (const onnx::Graph* body : frontend::bodies_of(node)) {
    for (const onnx::NamedTensor& weight : body->initializers) names.insert(weight.name);
    for (const onnx::Node& inner : body->nodes) add_weights_of_bodies(inner, names);
  }
}

std::set<std::string> weights_of(const onnx::Graph& graph) {
  std::set<std::string> names;
  for (const onnx::NamedTensor& weight : graph.initializers) names.insert(weight.name);
  return names;
}

}  // namespace

Provider::Provider(Api api, const OrtSessionOptions* session_options, const OrtLogger* logger)
    : OrtEp{.ort_version_supported = ORT_API_VERSION},
      api_(api),
      logger_(logger),
      given_(api, session_options) {
  read_options(session_options);
  GetName = [](const OrtEp*) noexcept { return kProviderName; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* claims) noexcept {
    auto& provider = *static_cast<Provider*>(self);
    return provider.api_.status_of([&] { provider.claim(graph, claims); });
  };
  Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** fused_nodes, size_t count,
               OrtNodeComputeInfo** results, OrtNode**) noexcept {
    auto& provider = *static_cast<Provider*>(self);
    return provider.api_.status_of(
        [&] { provider.compile({graphs, count}, fused_nodes, results); });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** results, size_t count) noexcept {
    for (OrtNodeComputeInfo* result : std::span(results, count))
      delete static_cast<FusedNode*>(result);
  };
}

void Provider::read_options(const OrtSessionOptions* session_options) {
  const api::Settings all = entries_of(api_, session_options);
  answer_request_for_keys(all);
  const api::OrtEntries entries = api::read_ort_entries(all, api::ModelLoader::OnnxRuntime);
  for (const std::string& warning : entries.warnings) log(ORT_LOGGING_LEVEL_WARNING, warning);
  explain_ = entries.explain;
  cpu_fallback_ = entries.cpu_fallback;
  doubts_string_lists_ = !entries.plain_strings;
  options_ = api::parse_options(entries.settings);
  streams_ = std::make_shared<RandomStreams>(options_.run.seed);
  const frontend::ImportOptions& import = options_.compile.import;
  if (!import.shapes.empty() || !import.dims.empty() || !import.kept_inputs.empty()) {
    throw Error(
        {.kind = Kind::BadArgument,
         .message = "the provider has no option 'shape', 'dim' or 'keep_input'",
         .advice = "The inputs are ONNX Runtime's: fix sizes with its free dimension overrides."});
  }
}

// The weights that the options replace with values that cannot be read beforehand.
std::set<std::string> Provider::hidden_among(const std::set<std::string>& names) const {
  std::set<std::string> given = given_.among(names);
  if (given_.values_of(given)) given.clear();
  return given;
}

// A body's own weight is no input of the fused node, so no run would bring the given one.
std::string Provider::why_left_whole(const onnx::Node& node) const {
  std::set<std::string> names;
  add_weights_of_bodies(node, names);
  if (names.empty()) return {};
  const std::set<std::string> hidden = hidden_among(names);
  if (hidden.empty()) return {};
  return fmt::format("the options replace '{}' in its body, and have external initializers too",
                     *hidden.begin());
}

// A provider before this one may have kept a node as it is. A claim on that would be dropped whole.
std::string Provider::why_not_free(const OrtNode* node) const {
  const char* holder = api_.get<const char*>(api_->Node_GetEpName, node);
  if (holder == nullptr || *holder == '\0' || holder == std::string_view(kProviderName)) return {};
  return fmt::format("{} has it already", holder);
}

// ONNX Runtime answers a failure here by running the model without the provider. So the provider
// claims a node instead, and fails when it is asked to compile that.
void Provider::claim(const OrtGraph* graph, OrtEpGraphSupportInfo* claims) {
  const std::vector<const OrtNode*> nodes = nodes_of(api_, graph);
  const auto first_free = std::find_if(
      nodes.begin(), nodes.end(), [&](const OrtNode* node) { return why_not_free(node).empty(); });
  if (first_free == nodes.end()) return;
  std::vector<std::vector<size_t>> groups;
  OrtNodeFusionOptions fusion = {.ort_version_supported = ORT_API_VERSION};
  try {
    groups = choose_groups(graph, fusion);
  } catch (...) {
    refusal_ = std::current_exception();
    groups = {{static_cast<size_t>(first_free - nodes.begin())}};
  }
  for (const std::vector<size_t>& group : groups) {
    std::vector<const OrtNode*> members;
    for (const size_t node : group) members.push_back(nodes[node]);
    api_.check(api_->GetEpApi()->EpGraphSupportInfo_AddNodesToFuse(claims, members.data(),
                                                                   members.size(), &fusion));
  }
}

std::vector<std::vector<size_t>> Provider::choose_groups(const OrtGraph* graph,
                                                         OrtNodeFusionOptions& fusion) {
  std::set<std::string> unloadable;
  onnx::Model model =
      read_graph(api_, graph,
                 {.on_unloadable = [&](const std::string& name) { unloadable.insert(name); },
                  .doubts_string_lists = doubts_string_lists_});
  std::erase_if(model.graph.initializers,
                [&](const onnx::NamedTensor& each) { return unloadable.contains(each.name); });
  // Constants that are not dropped come as inputs of each run, loaded, and with given ones in
  // place.
  fusion.drop_constant_initializers =
      unloadable.empty() && hidden_among(weights_of(model.graph)).empty();

  // A body comes before its parent, and must stay whole if the parent is to be claimed.
  const auto* parent = api_.get<const OrtNode*>(api_->Graph_GetParentNode, graph);
  in_body_ = parent != nullptr;
  if (!in_body_) {
    for (const onnx::ValueInfo& input : inputs_of(api_, graph)) checked_inputs_.insert(input.name);
  }
  if (in_body_ && api_.is_older_than(25)) return {};  // It gives fused nodes in bodies one name.
  const ReadingRules without_weights = {.substitute = [](const std::string&) { return Tensor(); },
                                        .doubts_string_lists = doubts_string_lists_};
  if (in_body_ && why_not_free(parent).empty()) {
    const onnx::Node whole = read_node(api_, parent, without_weights);
    if (why_unknown(whole, frontend::Catalog(model)).empty() && why_left_whole(whole).empty())
      return {};
  }

  for (const onnx::Node& node : model.graph.nodes) refuse_own_context(node);
  std::vector<std::string> reasons;
  for (const OrtNode* node : nodes_of(api_, graph)) reasons.push_back(why_not_free(node));
  for (size_t i = 0; i < reasons.size(); ++i)
    if (reasons[i].empty()) reasons[i] = why_left_whole(model.graph.nodes[i]);
  Partition chosen =
      partition(model, std::move(reasons),
                {.cpu_fallback = cpu_fallback_, .gives_captures = !api_.is_older_than(28)});
  for (size_t i = 0; i < chosen.reasons.size(); ++i) {
    if (chosen.reasons[i].empty()) continue;
    const SourceNode node = frontend::source_of(model.graph.nodes[i], {});
    log(explain_ ? ORT_LOGGING_LEVEL_WARNING : ORT_LOGGING_LEVEL_INFO,
        fmt::format("node '{}' ({}) is left to ONNX Runtime: {}", node.name, node.op_type,
                    chosen.reasons[i]));
  }
  return std::move(chosen.groups);
}

onnx::Model Provider::read_with_given(const OrtGraph* graph) {
  onnx::Model own = read_graph(api_, graph, {});
  std::set<std::string> names = weights_of(own.graph);
  for (const onnx::Node& node : own.graph.nodes) add_weights_of_bodies(node, names);
  const auto given = given_.values_of(given_.among(names));
  if (!given || given->empty()) return own;  // Hidden ones come with the first run.
  return read_graph(api_, graph, {.substitute = [&](const std::string& name) {
                      return given->contains(name) ? std::optional(given->at(name)) : std::nullopt;
                    }});
}

// ONNX Runtime checks the shapes of the model's own inputs, but not of scalars, nor of the items of
// containers. All other shapes may be stale hints.
bool Provider::is_checked(const onnx::ValueInfo& input) const {
  const auto& [name, type] = input;
  return !type.shape ||
         (checked_inputs_.contains(name) && type.containers.empty() && !type.shape->empty());
}

onnx::Model Provider::model_of(const OrtGraph* graph, const OrtNode* fused_node) {
  onnx::Model model = read_with_given(graph);
  model.graph.value_info.clear();
  model.graph.inputs = inputs_of(api_, fused_node);
  model.graph.outputs = outputs_of(api_, fused_node);
  for (onnx::ValueInfo& input : model.graph.inputs) {
    if (!input.type.shape || is_checked(input)) continue;
    for (onnx::Dimension& dimension : *input.type.shape) dimension.value.reset();
  }
  return model;
}

void Provider::compile(std::span<const OrtGraph*> graphs, const OrtNode** fused_nodes,
                       OrtNodeComputeInfo** results) {
  if (refusal_) std::rethrow_exception(refusal_);
  const auto warn = [this](std::string_view text) { log(ORT_LOGGING_LEVEL_WARNING, text); };
  std::vector<std::unique_ptr<FusedNode>> compiled;
  for (size_t i = 0; i < graphs.size(); ++i) {
    onnx::Model model = model_of(graphs[i], fused_nodes[i]);
    const auto& inputs = model.graph.inputs;
    const FusedNode::Place place = {
        .in_body = in_body_,
        .streams = streams_,
        .ranks_are_checked = std::all_of(inputs.begin(), inputs.end(),
                                         [&](const auto& input) { return is_checked(input); })};
    compiled.push_back(std::make_unique<FusedNode>(api_, std::move(model), options_, place, warn));
  }
  for (size_t i = 0; i < graphs.size(); ++i) results[i] = compiled[i].release();
}

void Provider::log(OrtLoggingLevel level, std::string_view text) {
  if (!logged_.emplace(text).second) return;
  api_.check(api_->Logger_LogMessage(logger_, level, printable(text).c_str(), "provider.cpp",
                                     __LINE__, kProviderName));
}

}  // namespace onnxc::ort
