#include "tools/suite/options.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace onnxc::tools::suite {
namespace {

struct StageRow {
  std::string_view name;
  std::string_view title;
  std::vector<std::string_view> other_names;
  Stages needs;  // Directly.
};

const StageRow& row_of(Stage stage) {
  static const std::array<StageRow, kStages.size()> kRows = {{
      {"setup", "Setup", {}, {}},
      {"import", "Import", {"import_model", "preprocessing"}, {Stage::Setup}},
      {"compilation", "Compilation", {}, {Stage::Import}},
      {"gold", "Gold Inference", {"construct_inputs", "native_inference"}, {Stage::Import}},
      {"inference", "Inference", {"compiled_inference"}, {Stage::Compilation}},
      {"comparison", "Inference Comparison", {"postprocessing"}, {Stage::Gold, Stage::Inference}},
      {"benchmark", "Benchmark", {}, {Stage::Inference}},
  }};
  return kRows.at(static_cast<size_t>(stage));
}

constexpr auto kEngines = std::to_array<std::pair<std::string_view, Engine>>({
    {"onnxc", Engine::Onnxc},
    {"provider", Engine::Provider},
    {"onnxruntime", Engine::OnnxRuntime},
    {"iree", Engine::Iree},
    {"ort", Engine::OnnxRuntime},
    {"ort-ep", Engine::Provider},
    {"onnx-iree", Engine::Iree},
    {"cl-onnx-iree", Engine::Iree},
});

std::string listed(const Stages& stages) {
  std::string names;
  for (const Stage stage : stages) names.append(names.empty() ? "" : ",").append(name_of(stage));
  return names;
}

}  // namespace

std::string_view name_of(Stage stage) { return row_of(stage).name; }

std::string_view title_of(Stage stage) { return row_of(stage).title; }

std::optional<Stage> stage_named(std::string_view name) {
  for (const Stage stage : kStages) {
    const StageRow& row = row_of(stage);
    if (name == row.name || std::count(row.other_names.begin(), row.other_names.end(), name) != 0)
      return stage;
  }
  return std::nullopt;
}

std::string_view name_of(Engine engine) { return kEngines.at(static_cast<size_t>(engine)).first; }

std::optional<Engine> engine_named(std::string_view name) {
  for (const auto& [known, engine] : kEngines)
    if (known == name) return engine;
  return std::nullopt;
}

Stages JobOptions::stages() const {
  Stages chosen = asked.empty() ? Stages{Stage::Comparison} : asked;
  if (benchmark) chosen.insert(Stage::Benchmark);
  for (auto stage = kStages.rbegin(); stage != kStages.rend(); ++stage)
    if (chosen.contains(*stage))
      chosen.insert(row_of(*stage).needs.begin(), row_of(*stage).needs.end());
  for (const Stage stage : kStages) {
    const Stages& needs = row_of(stage).needs;
    if (skipped.contains(stage) ||
        !std::includes(chosen.begin(), chosen.end(), needs.begin(), needs.end()))
      chosen.erase(stage);
  }
  return chosen;
}

std::vector<std::string> JobOptions::as_flags() const {
  const JobOptions defaults;
  std::vector<std::string> flags;
  const auto add = [&flags](std::string_view flag, const auto& value, const auto& by_default) {
    if (value != by_default) flags.push_back(fmt::format("--{}={}", flag, value));
  };
  add("engine", name_of(engine), name_of(defaults.engine));
  add("stages", listed(asked), "");
  add("skip-stages", listed(skipped), "");
  if (benchmark) flags.emplace_back("--benchmark");
  add("seconds", benchmark_seconds, defaults.benchmark_seconds);
  add("atol", absolute_tolerance, defaults.absolute_tolerance);
  add("rtol", relative_tolerance, defaults.relative_tolerance);
  add("timeout", timeout, defaults.timeout);
  add("memory-limit", memory_mb, defaults.memory_mb);
  add("threads", threads, defaults.threads);
  if (gold_from_evaluator) flags.emplace_back("--reference=evaluator");
  if (count_operators) flags.emplace_back("--get-metadata");
  for (const std::string& setting : settings) add("option", setting, "");
  add("python", python, "");
  add("device", iree.device, defaults.iree.device);
  add("backend", iree.backend, defaults.iree.backend);
  add("target-chip", iree.target_cpu, defaults.iree.target_cpu);
  for (const std::string& flag : iree.compile_flags) add("iree-compile-args", flag, "");
  return flags;
}

std::vector<std::string> arguments_for(const Options& options, const std::string& name) {
  std::vector<std::string> words = {
      "suite", (options.folder.starts_with('-') ? "./" : "") + options.folder, "--test=" + name};
  const std::vector<std::string> flags = options.job.as_flags();
  words.insert(words.end(), flags.begin(), flags.end());
  return words;
}

}  // namespace onnxc::tools::suite
