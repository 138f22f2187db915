#include "api/tune/workbench.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <limits>
#include <map>
#include <numeric>
#include <utility>

#include "api/compile/pipeline.h"
#include "api/session/device.h"
#include "base/support/memory.h"

namespace onnxc::api::tuning {
namespace {

constexpr int kMostCallers = 4;  // Each has an arena of its own.
constexpr size_t kRunsForEachCaller = 2;

Target require_host() {
  if (const std::optional<Target> host = host_target()) return *host;
  throw Error({.kind = Kind::UnsupportedCpu,
               .message = "tuning runs the model, and onnxc generates no code for this CPU",
               .advice = "Tune on another machine. The precision map serves every target."});
}

// The compiler's memory goes back to the system before the weights take theirs.
std::shared_ptr<const runtime::Program> program_of(Source source, const CompileOptions& options) {
  return_free_memory();
  runtime::Executable executable = compile(std::move(source), options).executable;
  return_free_memory();
  auto program = load_program(std::move(executable));
  return_free_memory();
  return program;
}

Outputs run_one(const Session& session, const Sample& sample,
                runtime::StepObserver* observer = nullptr) {
  try {
    return session.run(sample.inputs, nullptr, observer);
  } catch (const Error& error) {
    Diagnostic diagnostic = error.diagnostics().front();
    diagnostic.message = fmt::format("in {}, {}", sample.source, diagnostic.message);
    throw Error(std::move(diagnostic));
  }
}

// Keeps the least time of each step of a program, and of a whole run.
class Timer {
 public:
  Timer(const Session& session, const Sample& sample) : session_(session), sample_(sample) {}

  // Each of these runs it for a while, so that a small program finds its weights in the cache.
  void watch_steps() {
    for (double total = 0; total < kSecondsAtOnce;) {
      runtime::Profiler profiler;
      double rest = run(&profiler);
      total += std::max(rest, kLeastSecondsOfARun);
      for (const runtime::StepProfile& step : profiler.steps()) {
        const auto [place, is_new] = places_.emplace(step.step, steps_.size());
        if (is_new) steps_.push_back({step.step->nodes, step.seconds});
        double& seconds = steps_[place->second].time;
        seconds = std::min(seconds, step.seconds);
        rest -= step.seconds;
      }
      between_steps_ = std::min(between_steps_, rest);
    }
  }

  void watch_whole() {
    if (seconds() > kSecondsAtOnce) return;  // Beside such a run, watching its steps costs nothing.
    for (double total = 0; total < kSecondsAtOnce;) {
      const double taken = run(nullptr);
      total += std::max(taken, kLeastSecondsOfARun);
      whole_ = std::min(whole_, taken);
    }
  }

  // On a busy machine no long run is left in peace, but each of its steps is at times.
  double seconds() const {
    double sum = between_steps_;
    for (const Timing::Step& step : steps_) sum += step.time;
    return std::min(sum, whole_);
  }

  Timing scaled(double factor) const {
    Timing timing = {factor * seconds(), steps_};
    for (Timing::Step& step : timing.steps) step.time *= factor;
    return timing;
  }

 private:
  static constexpr double kSecondsAtOnce = 0.025;
  static constexpr double kLeastSecondsOfARun = kSecondsAtOnce / 20;

  double run(runtime::StepObserver* observer) const {
    const auto start = std::chrono::steady_clock::now();
    run_one(session_, sample_, observer);
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  const Session& session_;
  const Sample& sample_;
  std::map<const plan::Step*, size_t> places_;
  std::vector<Timing::Step> steps_;
  double between_steps_ = std::numeric_limits<double>::infinity();
  double whole_ = std::numeric_limits<double>::infinity();
};

}  // namespace

Workbench::Workbench(const onnx::ModelFiles& source, Options options)
    : source_(source),
      options_(with_implied_target(std::move(options))),
      callers_(std::min(available_threads(), kMostCallers)) {
  const Target host = require_host();
  if (options_.run.gpu) options_ = for_this_machine(options_);
  target_ = options_.compile.target.value_or(host);
  runs_target_ = target_.gpu ? options_.run.gpu.has_value()
                             : target_.architecture == host.architecture &&
                                   missing_features(target_.features).empty();
  options_.compile.warn = nullptr;
  if (!runs_target_) options_.compile.target.reset();
}

int Workbench::threads() const {
  return options_.run.threads > 0 ? options_.run.threads : available_threads();
}

std::shared_ptr<Graph> Workbench::import() const {
  return graph_with_layers(source_.model, options_.compile);
}

void Workbench::load(std::shared_ptr<const opt::PrecisionMap> map) {
  program_.reset();
  if (map) {
    CompileOptions options = options_.compile;
    options.precision_map = std::move(map);
    program_ = program_of(source_.model, options);
  }
  if (!plain_ && (!program_ || runs_target_)) plain_ = program_of(source_.model, options_.compile);
  if (!program_) program_ = plain_;
}

void Workbench::load_probe(std::shared_ptr<Graph> graph) {
  program_.reset();
  plain_.reset();  // A probe is as large.
  Source source = std::unique_ptr<Graph>();
  source.graph = std::move(graph);
  // Larger weights would cost more to make than they save in these few runs.
  const CompileOptions options = {.weight_growth = 1, .verify = options_.compile.verify};
  program_ = program_of(std::move(source), options);
}

int64_t Workbench::program_bytes() const {
  return std::ssize(program_->weights()) + std::ssize(program_->code());
}

void Workbench::run(std::span<const Sample> samples, const Take& take) {
  run(samples.size(), [&](size_t i) { return samples[i]; }, take);
}

void Workbench::run(size_t count, const std::function<Sample(size_t)>& fetch, const Take& take) {
  RunOptions options = options_.run;
  options.threads = available_threads() / callers_.threads();
  if (!plan().is_for_gpu) options.gpu.reset();
  const Session session(program_, options);
  const size_t at_once = kRunsForEachCaller * callers_.threads();
  for (size_t first = 0; first < count; first += at_once) {
    std::vector<size_t> batch(std::min(at_once, count - first));
    std::iota(batch.begin(), batch.end(), 0);
    std::vector<Outputs> outputs(batch.size());
    check_interruption();
    share_out(callers_, batch, [&](size_t i) { outputs[i] = run_one(session, fetch(first + i)); });
    for (const size_t i : batch)
      if (!take(first + i, outputs[i])) return;
  }
}

Timing Workbench::time(const Sample& sample) {
  constexpr int kTurns = 6;
  const Session plain_session(plain_, options_.run);
  const Session session(program_, options_.run, nullptr, plain_session.pool());
  Timer plain(plain_session, sample);
  Timer own(session, sample);
  for (int turn = 0; turn < (runs_target_ ? kTurns : 1); ++turn) {
    plain.watch_steps();
    plain.watch_whole();
    if (program_ == plain_) continue;
    own.watch_steps();
    own.watch_whole();
  }
  plain_seconds_ = std::min(plain_seconds_, plain.seconds());
  return (program_ == plain_ ? plain : own).scaled(1 / plain.seconds());
}

}  // namespace onnxc::api::tuning
