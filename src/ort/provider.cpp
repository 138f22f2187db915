#include "ort/provider.h"

#include <fmt/core.h>

#include <numeric>

#include "ort/fused_graph.h"
#include "ort/graph_reader.h"
#include "ort/partition.h"
#include "support/text.h"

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
         .node = source_of(node, {})});
  }
}

}  // namespace

Provider::Provider(Api api, const OrtSessionOptions* session_options, const OrtLogger* logger)
    : OrtEp{.ort_version_supported = ORT_API_VERSION}, api_(api), logger_(logger) {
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
      delete static_cast<FusedGraph*>(result);
  };
}

void Provider::read_options(const OrtSessionOptions* session_options) {
  const std::unique_ptr<OrtKeyValuePairs, void (*)(OrtKeyValuePairs*)> entries(
      api_.get<OrtKeyValuePairs*>(api_->GetSessionOptionsConfigEntries, session_options),
      api_->ReleaseKeyValuePairs);
  const char* const* keys = nullptr;
  const char* const* values = nullptr;
  size_t count = 0;
  api_->GetKeyValuePairs(entries.get(), &keys, &values, &count);

  const std::string prefix = fmt::format("ep.{}.", lower_case(kProviderName));
  Settings settings;
  for (size_t i = 0; i < count; ++i) {
    const std::string_view key = keys[i];
    if (key == "ep.context_enable" && values[i] == std::string_view("1")) {
      throw Error({.kind = Kind::BadArgument,
                   .message = "onnxc writes no EPContext nodes: they put native code in a model",
                   .advice = "Its compile cache makes the next session start as quickly."});
    }
    if (!key.starts_with(prefix) || *values[i] == '\0') continue;
    const Setting setting = {std::string(key.substr(prefix.size())), values[i]};
    if (setting.is("explain")) {
      explain_ = setting.flag();
    } else {
      settings.push_back(setting);
    }
  }
  options_ = parse_options(settings);
  const DefineOptions& define = options_.compile.define;
  if (!define.shapes.empty() || !define.dims.empty() || !define.kept_inputs.empty()) {
    throw Error(
        {.kind = Kind::BadArgument,
         .message = "the provider has no option 'shape', 'dim' or 'keep_input'",
         .advice = "The inputs are ONNX Runtime's: fix sizes with its free dimension overrides."});
  }
}

// ONNX Runtime answers a failure here by running the model without the provider. So the provider
// claims every node instead, and fails when it is asked to compile them.
void Provider::claim(const OrtGraph* graph, OrtEpGraphSupportInfo* claims) {
  const std::vector<const OrtNode*> nodes = nodes_of(api_, graph);
  if (nodes.empty()) return;
  std::vector<std::vector<size_t>> groups;
  try {
    groups = choose_groups(graph);
  } catch (...) {
    refusal_ = std::current_exception();
    groups.emplace_back(nodes.size());
    std::iota(groups.front().begin(), groups.front().end(), 0);
  }
  const OrtNodeFusionOptions fusion = {.ort_version_supported = ORT_API_VERSION,
                                       .drop_constant_initializers = true};
  for (const std::vector<size_t>& group : groups) {
    std::vector<const OrtNode*> members;
    for (const size_t node : group) members.push_back(nodes[node]);
    api_.check(api_->GetEpApi()->EpGraphSupportInfo_AddNodesToFuse(claims, members.data(),
                                                                   members.size(), &fusion));
  }
}

std::vector<std::vector<size_t>> Provider::choose_groups(const OrtGraph* graph) {
  const onnx::Model model = read_graph(api_, graph);
  // A body comes before its parent, and must stay whole if the parent is to be claimed.
  const auto* parent = api_.get<const OrtNode*>(api_->Graph_GetParentNode, graph);
  in_body_ = parent != nullptr;
  if (!in_body_) {
    for (const onnx::ValueInfo& input : inputs_of(api_, graph)) checked_inputs_.insert(input.name);
  }
  if (in_body_ && why_unknown(read_node(api_, parent), Catalog(model)).empty()) return {};

  for (const onnx::Node& node : model.graph.nodes) refuse_own_context(node);
  Partition chosen = partition(model);
  for (size_t i = 0; i < chosen.reasons.size(); ++i) {
    if (chosen.reasons[i].empty()) continue;
    const SourceNode node = source_of(model.graph.nodes[i], {});
    log(explain_ ? ORT_LOGGING_LEVEL_WARNING : ORT_LOGGING_LEVEL_INFO,
        fmt::format("node '{}' ({}) is left to ONNX Runtime: {}", node.name, node.op_type,
                    chosen.reasons[i]));
  }
  return std::move(chosen.groups);
}

// ONNX Runtime checks the sizes of the model's own inputs. Those of all else may be stale hints.
onnx::Model Provider::model_of(const OrtGraph* graph, const OrtNode* fused_node) const {
  onnx::Model model = read_graph(api_, graph);
  model.graph.value_info.clear();
  model.graph.inputs = inputs_of(api_, fused_node);
  model.graph.outputs = outputs_of(api_, fused_node);
  for (auto& [name, type] : model.graph.inputs) {
    if (!type.shape || (type.containers.empty() && checked_inputs_.contains(name))) continue;
    for (onnx::Dimension& dimension : *type.shape) dimension.value.reset();
  }
  return model;
}

void Provider::compile(std::span<const OrtGraph*> graphs, const OrtNode** fused_nodes,
                       OrtNodeComputeInfo** results) {
  if (refusal_) std::rethrow_exception(refusal_);
  const auto warn = [this](std::string_view text) { log(ORT_LOGGING_LEVEL_WARNING, text); };
  std::vector<std::unique_ptr<FusedGraph>> compiled;
  for (size_t i = 0; i < graphs.size(); ++i)
    compiled.push_back(std::make_unique<FusedGraph>(api_, model_of(graphs[i], fused_nodes[i]),
                                                    options_, in_body_, warn));
  for (size_t i = 0; i < graphs.size(); ++i) results[i] = compiled[i].release();
}

void Provider::log(OrtLoggingLevel level, std::string_view text) {
  if (!logged_.emplace(text).second) return;
  api_.check(api_->Logger_LogMessage(logger_, level, printable(text).c_str(), "provider.cpp",
                                     __LINE__, kProviderName));
}

}  // namespace onnxc::ort
