#include "tools/suite/engines.h"

#include <algorithm>
#include <chrono>
#include <optional>

#include "api/compile/model.h"
#include "api/session/device.h"
#include "tools/references/iree.h"
#include "tools/references/onnx_runtime.h"
#include "tools/references/process.h"

namespace onnxc::tools::suite {
namespace {

IreeOptions iree_options(const JobOptions& job) {
  IreeOptions options = job.iree;
  if (!job.device.empty()) options.device = job.device;
  options.python = job.python;
  options.threads = job.threads;
  return options;
}

OnnxRuntimeRequest request_for(const JobOptions& job, const std::string& model_path,
                               const std::string& folder) {
  const bool provider = job.engine == Engine::Provider;
  return {.python = job.python,
          .model_path = model_path,
          .folder = folder,
          .optimize = !provider,
          .through_provider = provider,
          .threads = job.threads};
}

class OnnxcRunner final : public Runner {
 public:
  OnnxcRunner(const JobOptions& job, const onnx::ModelFiles& source)
      : model_(source, compiler_options(job, source.model.graph)),
        needs_no_card_(gpu_of(job) && !job.stages().contains(Stage::Inference)) {}

  void compile() override {
    if (needs_no_card_) {
      model_.compile();
    } else {
      session_ = model_.session();
    }
  }

  std::vector<std::vector<RuntimeValue>> run(const std::vector<GivenInputs>& sets) override {
    session_ = model_.session({.given_inputs = names_in(sets)});
    std::vector<std::vector<RuntimeValue>> outputs;
    for (const GivenInputs& inputs : sets)
      outputs.push_back(session_->run(in_plan_order(session_->plan(), inputs)));
    return outputs;
  }

  double milliseconds(const GivenInputs& inputs, double seconds) override {
    using Clock = std::chrono::steady_clock;
    constexpr size_t kMaxRuns = 100'000;
    const std::vector<std::optional<RuntimeValue>> ordered =
        in_plan_order(session_->plan(), inputs);
    std::vector<double> times;
    double total = 0;
    while (times.empty() || (total < 1000 * seconds && times.size() < kMaxRuns)) {
      const Clock::time_point start = Clock::now();
      session_->run(ordered);
      times.push_back(std::chrono::duration<double, std::milli>(Clock::now() - start).count());
      total += times.back();
    }
    std::sort(times.begin(), times.end());
    return times[times.size() / 2];
  }

 private:
  api::Model model_;
  bool needs_no_card_;
  std::shared_ptr<const api::Session> session_;
};

class OnnxRuntimeRunner final : public Runner {
 public:
  explicit OnnxRuntimeRunner(OnnxRuntimeRequest request) : request_(std::move(request)) {}

  void compile() override { run_in_onnx_runtime(request_); }

  std::vector<std::vector<RuntimeValue>> run(const std::vector<GivenInputs>& sets) override {
    request_.inputs = sets;
    return run_in_onnx_runtime(request_).outputs;
  }

  double milliseconds(const GivenInputs& inputs, double seconds) override {
    request_.inputs = {inputs};
    request_.timing_seconds = seconds;
    return run_in_onnx_runtime(request_).milliseconds;
  }

 private:
  OnnxRuntimeRequest request_;
};

}  // namespace

api::Options compiler_options(const JobOptions& job, const onnx::Graph& graph) {
  api::Settings settings = {{"cache", "0"}, {"threads", std::to_string(job.threads)}};
  if (!job.device.empty() && job.engine != Engine::Iree) settings.push_back({"device", job.device});
  for (const std::string& setting : job.settings) settings.push_back(api::Setting::parse(setting));
  api::Options options = api::parse_options(settings);
  std::set<std::string> inputs;
  std::set<std::string> dimensions;
  for (const auto& [name, type] : graph.inputs) {
    inputs.insert(name);
    for (const onnx::Dimension& each : type.shape.value_or(std::vector<onnx::Dimension>()))
      dimensions.insert(each.name);
  }
  frontend::ImportOptions& import = options.compile.import;
  std::erase_if(import.shapes, [&](const auto& shape) { return !inputs.contains(shape.first); });
  std::erase_if(import.dims, [&](const auto& dim) { return !dimensions.contains(dim.first); });
  std::erase_if(import.kept_inputs,
                [&](const std::string& name) { return !inputs.contains(name); });
  return options;
}

std::optional<int> gpu_of(const JobOptions& job) {
  const api::Options options = api::with_implied_target(compiler_options(job, {}));
  if (!api::generates_for_gpu(options.compile)) return std::nullopt;
  return options.run.gpu.value_or(0);
}

std::unique_ptr<Runner> make_runner(const JobOptions& options, const onnx::ModelFiles& source,
                                    const std::string& folder) {
  if (options.engine == Engine::Onnxc) return std::make_unique<OnnxcRunner>(options, source);
  if (options.engine == Engine::Iree)
    return make_iree_runner(iree_options(options), source, folder);
  return std::make_unique<OnnxRuntimeRunner>(request_for(options, source.path, folder));
}

void check_card(const JobOptions& options) {
  if (options.stages().contains(Stage::Inference))
    api::for_this_machine(compiler_options(options, {}));
}

void check_engine(const JobOptions& options, const std::string& folder) {
  const bool is_on_gpu = gpu_of(options).has_value();
  if (!options.python.empty() && !find_program(options.python))
    throw Error(Kind::BadArgument, "--python: there is no program '" + options.python + "'");
  if (options.engine == Engine::Onnxc) return;
  if (!options.settings.empty())
    throw Error(Kind::BadArgument, "--option goes with the engine onnxc alone");
  if (is_on_gpu) throw Error(Kind::BadArgument, "a GPU goes with the engines onnxc and iree alone");
  if (options.engine == Engine::Iree) return check_iree_tools(iree_options(options));
  try {
    run_in_onnx_runtime(request_for(options, "", folder));
  } catch (const EngineError&) {  // NOLINT(bugprone-empty-catch)
    // It is there, and has only failed for lack of a model.
  }
}

}  // namespace onnxc::tools::suite
