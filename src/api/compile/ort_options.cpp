#include "api/compile/ort_options.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "api/session/options.h"

namespace onnxc::api {
namespace {

constexpr std::string_view kOwnPrefix = "onnxc.";

// The keys are those of onnxruntime_session_options_config_keys.h, which a test compares.
constexpr auto kWithoutEffect = std::to_array<std::string_view>({
    // Memory and threads.
    "session.disable_prepacking",
    "session.dynamic_block_base",
    "session.force_spinning_stop",
    "session.inter_op.allow_spinning",
    "session.inter_op.spin_backoff_max",
    "session.inter_op.spin_duration_us",
    "session.intra_op.allow_spinning",
    "session.intra_op.spin_backoff_max",
    "session.intra_op.spin_duration_us",
    "session.intra_op_thread_affinities",
    "session.node_partition_config_file",
    "session.resource_cuda_partitioning_settings",
    "session.use_device_allocator_for_initializers",
    "session.use_env_allocators",
    "session.use_external_initializer_file_buffers_directly",
    "session.use_ort_model_bytes_directly",
    "session.use_ort_model_bytes_for_initializers",
    // ONNX Runtime's rewrites. With or without them, onnxc computes what the model says.
    "optimization.constant_folding_max_output_size_in_bytes",
    "optimization.disable_specified_optimizers",
    "optimization.enable_memory_probe_recompute_config",
    "optimization.memory_optimizer_config",
    "optimization.minimal_build_optimizations",
    "session.disable_aot_function_inlining",
    "session.disable_double_qdq_remover",
    "session.disable_qdq_constant_folding",
    "session.disable_quant_qdq",
    "session.graph_optimizations_loop_level",
    "session.qdqisint8allowed",
    // The least accuracy that will do. onnxc's integer sums are exact, and the others in float32.
    "session.qdq_matmulnbits_accuracy_level",
    "session.x64quantprecision",
    // Which models ONNX Runtime takes.
    "session.allow_released_opsets_only",
    "session.disable_model_compile",
    "session.fail_on_suboptimal_compiled_model",
    "session.strict_shape_type_inference",
    // Details of files and reports that something else asks for.
    "ep.context_embed_mode",
    "ep.context_file_path",
    "ep.context_model_external_initializers_file_name",
    "ep.context_node_name_prefix",
    "ep.share_ep_contexts",
    "ep.stop_share_ep_contexts",
    "session.debug_layout_transformation",
    "session.optimized_model_external_initializers_file_name",
    "session.optimized_model_external_initializers_min_size_in_bytes",
    "session.record_ep_graph_assignment_info",
    "session.save_external_prepacked_constant_initializers",
    "session.save_model_format",
});

struct Refusal {
  std::string_view key;
  std::string_view value;
  std::string_view asks_for;
  bool precedes_providers = false;  // ONNX Runtime has followed it when a provider sees the graph.
};

constexpr auto kRefusals = std::to_array<Refusal>({
    {"mlas.qnbit.force_fp32", "1", "MatMulNBits without its accuracy_level"},
    {"mlas.use_lut_gemm", "1", "products that are approximated by tables"},
    {"optimization.enable_cast_chain_elimination", "1", "casts to be left out", true},
    {"optimization.enable_gelu_approximation", "1", "an approximate Gelu"},
    {"session.enable_quant_qdq_cleanup", "1", "quantisation to be left out"},
    {"session.gqa_value_layout", "BNHS", "a transposed cache of values", true},
    {"session.load_model_format", "ORT", "a model in ONNX Runtime's own format", true},
});

struct Reading {
  ModelLoader loader;
  OrtEntries entries;

  void warn_of_file(const Setting& entry) {
    if (loader == ModelLoader::Onnxc)
      entries.warnings.push_back(fmt::format("onnxc writes no file for '{}'", entry.name));
  }
};

void follow_context_entry(const Setting& entry, Reading& reading) {
  if (entry.value != "1") return;
  if (reading.loader == ModelLoader::Onnxc) return reading.warn_of_file(entry);
  throw Error({.kind = Kind::BadArgument,
               .message = "onnxc writes no EPContext nodes: they put native code in a model",
               .advice = "Its compile cache makes the next session start as quickly."});
}

struct Followed {
  std::string_view key;
  void (*follow)(const Setting&, Reading&);
};

// ONNX Runtime takes any value but "1" for no.
constexpr auto kFollowed = std::to_array<Followed>({
    {"ep.context_enable", follow_context_entry},
    {"mlas.enable_gemm_fastmath_arm64_bfloat16",
     [](const Setting& s, Reading& r) {
       if (host_architecture() == Architecture::Arm && s.value == "1")
         r.entries.settings.push_back({"precision", "bf16"});
     }},
    {"session.collect_node_memory_stats_to_file",
     [](const Setting& s, Reading& r) { r.warn_of_file(s); }},
    {"session.disable_cpu_ep_fallback",
     [](const Setting& s, Reading& r) { r.entries.cpu_fallback = s.value != "1"; }},
    {"session.model_external_initializers_file_folder_path",
     [](const Setting& s, Reading& r) { r.entries.data_folder = s.value; }},
    {"session.set_denormal_as_zero",
     [](const Setting& s, Reading& r) {
       if (s.value == "1") r.entries.settings.push_back({"flush_denormals", "1"});
     }},
});

template <class Rows>
const auto* row_of(const Rows& rows, std::string_view key) {
  const auto* row =
      std::find_if(rows.begin(), rows.end(), [&](const auto& each) { return each.key == key; });
  return row == rows.end() ? nullptr : row;
}

void check(const Refusal& refusal, const Setting& entry, ModelLoader loader) {
  if (entry.value != refusal.value) return;
  if (refusal.precedes_providers && loader == ModelLoader::OnnxRuntime) return;
  throw Error({.kind = Kind::BadArgument,
               .message = fmt::format("config entry '{}' asks for {}, which onnxc does not have",
                                      entry.name, refusal.asks_for),
               .advice = "Without the entry, onnxc computes the ONNX model as it is written."});
}

bool try_own_option(const Setting& entry, OrtEntries& entries) {
  for (const std::string_view prefix : {kOwnPrefix, std::string_view(kProviderEntryPrefix)}) {
    if (!entry.name.starts_with(prefix)) continue;
    const Setting setting = {entry.name.substr(prefix.size()), entry.value};
    if (setting.is("explain")) {
      entries.explain = setting.flag();
    } else if (setting.is("plain_strings")) {
      entries.plain_strings = setting.flag();
    } else {
      entries.settings.push_back(setting);
    }
    return true;
  }
  return false;
}

// "ep.PROVIDER.NAME"
bool is_for_another_provider(std::string_view key) {
  return key.starts_with("ep.") && std::count(key.begin(), key.end(), '.') > 1;
}

}  // namespace

OrtEntries read_ort_entries(const Settings& entries, ModelLoader loader) {
  Reading reading = {loader};
  for (const Setting& entry : entries) {
    if (entry.value.empty() || try_own_option(entry, reading.entries)) continue;
    if (const auto* followed = row_of(kFollowed, entry.name)) {
      followed->follow(entry, reading);
    } else if (const auto* refusal = row_of(kRefusals, entry.name)) {
      check(*refusal, entry, loader);
    } else if (std::count(kWithoutEffect.begin(), kWithoutEffect.end(), entry.name) == 0 &&
               !is_for_another_provider(entry.name)) {
      reading.entries.warnings.push_back(fmt::format(
          "onnxc does not know config entry '{}', and does not follow it", printable(entry.name)));
    }
  }
  return std::move(reading.entries);
}

std::vector<std::string> known_ort_keys() {
  std::vector<std::string> keys(kWithoutEffect.begin(), kWithoutEffect.end());
  for (const Refusal& row : kRefusals) keys.emplace_back(row.key);
  for (const Followed& row : kFollowed) keys.emplace_back(row.key);
  for (const Option& option : option_table()) {
    const std::string name(option.name);
    keys.push_back(std::string(kOwnPrefix) + name);
    keys.push_back(kProviderEntryPrefix + name);
  }
  return keys;
}

}  // namespace onnxc::api
