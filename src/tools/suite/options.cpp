#include "tools/suite/options.h"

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

std::vector<std::string> arguments_for(const Options& options, const std::string& name) {
  std::vector<std::string> words = {
      "suite", (options.folder.starts_with('-') ? "./" : "") + options.folder, "--test=" + name};
  words.insert(words.end(), options.job.flags.begin(), options.job.flags.end());
  return words;
}

}  // namespace onnxc::tools::suite
