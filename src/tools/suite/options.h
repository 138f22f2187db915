// What `onnxc suite` is asked to do. See docs/suite.md.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "tools/references/iree.h"

namespace onnxc::tools::suite {

enum class Stage : uint8_t { Setup, Import, Compilation, Gold, Inference, Comparison, Benchmark };
inline constexpr std::array kStages = {Stage::Setup,    Stage::Import,    Stage::Compilation,
                                       Stage::Gold,     Stage::Inference, Stage::Comparison,
                                       Stage::Benchmark};
using Stages = std::set<Stage>;

std::string_view name_of(Stage stage);                    // "gold"
std::string_view title_of(Stage stage);                   // "Gold Inference"
std::optional<Stage> stage_named(std::string_view name);  // Takes the SHARK suite's names too.

enum class Engine : uint8_t { Onnxc, Provider, OnnxRuntime, Iree };
std::string_view name_of(Engine engine);
std::optional<Engine> engine_named(std::string_view name);  // Takes the SHARK suite's modes too.

// All that one model's result depends on.
struct JobOptions {
  Engine engine = Engine::Onnxc;
  Stages asked;  // With none, all but the benchmark.
  Stages skipped;
  bool benchmark = false;
  double benchmark_seconds = 1;
  double absolute_tolerance = 1e-3;
  double relative_tolerance = 1e-3;
  double timeout = 600;
  int64_t memory_mb = 0;             // 0: a job's share of the machine's.
  int threads = 0;                   // Likewise.
  bool gold_from_evaluator = false;  // Even where ONNX Runtime is there.
  bool count_operators = false;
  std::vector<std::string> settings;  // "name=value", for onnxc's compiler.
  std::string device;                 // Empty for the engine's default.
  std::string python;
  IreeOptions iree;
  std::vector<std::string> flags;  // That ask for all of the above, where it is not the default.

  // Those asked for and those that they need, less those skipped and those that need them.
  Stages stages() const;
};

// The SHARK suite's levels.
enum class Cleanup : uint8_t { Nothing, LargeFiles, CompiledFiles, AllButLogs, Everything };

struct Options {
  std::string folder;  // Or a manifest.
  JobOptions job;

  std::vector<std::string> names;
  std::string filter;
  std::string tests_file;
  std::string group;
  int shard = 1;
  int shard_count = 1;

  std::string run_folder = "test-run";
  std::optional<Cleanup> cleanup;  // With none, only a failure keeps its files.
  bool resume = false;             // Even a run that has finished.
  bool restart = false;            // Even a run that has not.
  int jobs = 0;

  std::vector<std::string> reports;
  std::string expected_failures_file;
  std::string baseline_file;
  double slowdown = 1.2;
};

// The arguments of the command that runs one model as `options` would.
std::vector<std::string> arguments_for(const Options& options, const std::string& name);

}  // namespace onnxc::tools::suite
