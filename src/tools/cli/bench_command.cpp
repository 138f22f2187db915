// `onnxc bench`: times a session's runs, as the APIs make them, from one caller or from several at
// once.
#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <limits>
#include <optional>
#include <system_error>
#include <utility>
#include <vector>

#include "base/support/cgroup.h"
#include "base/support/file.h"
#include "base/support/thread_pool.h"
#include "runtime/cuda/device.h"
#include "tools/cli/arguments.h"
#include "tools/cli/console.h"
#include "tools/cli/invocation.h"
#include "tools/cli/reports.h"
#include "tools/cli/values.h"
#include "tools/inputs/made_up_inputs.h"

namespace onnxc::tools::cli {
namespace {

// Only the latest times are kept, or those of a tiny model would swell the peak memory.
constexpr int64_t kMaxSamples = int64_t{1} << 17;

struct Workload : Invocation {
  bool keeps_outputs_on_gpu = false;
};

void keep_on_gpu(Workload& workload) {
  const int card = workload.session->device();
  for (InputSet& inputs : workload.input_sets) {
    for (std::optional<RuntimeValue>& input : inputs) {
      if (input && input->is_tensor() && input->tensor().dtype() != DType::String)
        input = runtime::cuda::to_device(input->tensor(), card);
    }
  }
  workload.keeps_outputs_on_gpu = true;
}

// What `bench` calls a run: one call for each set of inputs.
void run_each_set(const Workload& workload, runtime::StepObserver* observer = nullptr) {
  runtime::OutputsOnGpu on_gpu;
  for (const InputSet& inputs : workload.input_sets)
    workload.session->run(inputs, workload.keeps_outputs_on_gpu ? &on_gpu : nullptr, observer);
}

struct CallerTimes {
  std::vector<double> samples_ms;
  double min_ms = std::numeric_limits<double>::infinity();
  int64_t runs = 0;
  double seconds = 0;
};

// A caller keeps running, untimed, until all are warm and again until all are done, so that every
// timed run has the others beside it.
class Callers {
 public:
  Callers(const Workload& workload, int count, double warm_up_seconds, double seconds)
      : workload_(workload),
        max_samples_(kMaxSamples / count),
        warm_up_seconds_(warm_up_seconds),
        seconds_(seconds),
        cold_(count),
        unfinished_(count) {}

  CallerTimes call(bool has_run_already) {
    try {
      if (!has_run_already) run_each_set(workload_);
      while (started_.seconds() < warm_up_seconds_) run_each_set(workload_);
      run_until_all_arrive(cold_);
      CallerTimes times = time();
      run_until_all_arrive(unfinished_);
      return times;
    } catch (...) {
      give_up();
      throw;
    }
  }

  void give_up() { failed_ = true; }

 private:
  void run_until_all_arrive(std::atomic<int>& missing) {
    for (--missing; missing > 0 && !failed_;) run_each_set(workload_);
  }

  CallerTimes time() const {
    CallerTimes times;
    times.samples_ms.reserve(max_samples_);
    const Stopwatch stopwatch;
    do {
      run_each_set(workload_);
      const double now = stopwatch.seconds();
      const double ms = (now - times.seconds) * 1e3;
      if (times.runs < max_samples_) times.samples_ms.emplace_back();
      times.samples_ms[times.runs++ % max_samples_] = ms;
      times.min_ms = std::min(times.min_ms, ms);
      times.seconds = now;
    } while (times.seconds < seconds_ && !failed_);
    return times;
  }

  const Workload& workload_;
  int64_t max_samples_;
  double warm_up_seconds_;
  double seconds_;
  Stopwatch started_;
  std::atomic<int> cold_;
  std::atomic<int> unfinished_;
  std::atomic<bool> failed_ = false;
};

RunTimes total_of(const std::vector<CallerTimes>& callers) {
  RunTimes total{.min_ms = callers.front().min_ms};
  std::vector<double> samples;
  for (const CallerTimes& caller : callers) {
    samples.insert(samples.end(), caller.samples_ms.begin(), caller.samples_ms.end());
    total.min_ms = std::min(total.min_ms, caller.min_ms);
    total.runs += caller.runs;
    total.runs_per_second += static_cast<double>(caller.runs) / caller.seconds;
  }
  std::sort(samples.begin(), samples.end());
  total.median_ms = (samples[(samples.size() - 1) / 2] + samples[samples.size() / 2]) / 2;
  total.p99_ms = samples[samples.size() * 99 / 100];
  return total;
}

// This thread is the first caller, and has run already.
RunTimes time_runs(const Workload& workload, int callers, double warm_up_seconds, double seconds) {
  Callers all(workload, callers, warm_up_seconds, seconds);
  const auto call_anew = [&] { return all.call(false); };
  std::vector<std::future<CallerTimes>> others;
  try {
    for (int i = 1; i < callers; ++i) others.push_back(std::async(std::launch::async, call_anew));
  } catch (const std::system_error& error) {
    all.give_up();
    throw cannot_start(fmt::format("{} callers", callers), error, "ask for fewer");
  } catch (...) {
    all.give_up();  // Or those that have started would wait for the rest.
    throw;
  }
  std::vector<CallerTimes> times = {all.call(true)};
  for (std::future<CallerTimes>& other : others) times.push_back(other.get());
  return total_of(times);
}

// Parts of --seconds that are spent before and after the timed runs.
constexpr double kWarmUpPart = 0.1;
constexpr double kShareProfilePart = 0.1;
constexpr double kFullProfilePart = 0.5;

Invocation prepare_with_inputs(Arguments arguments) {
  if (arguments.gives_inputs()) return prepare_invocation(arguments);
  // They size the inputs that are made up, and so suit a program too.
  arguments.compile_flags.erase("--shape");
  arguments.compile_flags.erase("--dim");
  Invocation invocation = prepare_invocation(arguments);
  const std::span<const plan::Port> ports = invocation.session->plan().inputs;
  // A model that was compiled with them has them in its ports.
  invocation.input_sets = {make_up_inputs(
      ports, invocation.compiled ? frontend::ImportOptions{} : arguments.options.compile.import)};
  return invocation;
}

std::vector<std::pair<std::string, std::string>> describe_inputs(const Invocation& invocation) {
  std::vector<std::pair<std::string, std::string>> described;
  const InputSet& first = invocation.input_sets.front();
  for (size_t i = 0; i < first.size(); ++i) {
    if (const std::optional<RuntimeValue>& input = first[i])
      described.emplace_back(invocation.session->plan().inputs[i].name, describe(*input));
  }
  return described;
}

StepTiming timing_of(const plan::Plan& plan, const runtime::StepProfile& step, int64_t runs,
                     double all_seconds) {
  // The fastest call is the least disturbed, but in a loop it may have had less to do.
  const double busy_seconds =
      step.calls == runs ? step.fastest_call_seconds * static_cast<double>(runs) : step.seconds;
  const auto ratio = [](double a, double b) { return b > 0 ? a / b : 0; };
  return {.step = summarize(plan, *step.step),
          .calls_per_run = static_cast<double>(step.calls) / static_cast<double>(runs),
          .mean_ms = step.seconds * 1e3 / static_cast<double>(runs),
          .min_ms = step.fastest_call_seconds * 1e3,
          .share = ratio(step.seconds, all_seconds),
          .gflops = ratio(step.operations / 1e9, busy_seconds),
          .gb_per_s = ratio(step.bytes_moved / 1e9, busy_seconds)};
}

std::vector<StepTiming> profile_runs(const Workload& workload, double seconds) {
  runtime::Profiler profiler;
  int64_t runs = 0;
  for (const Stopwatch stopwatch; runs == 0 || stopwatch.seconds() < seconds; ++runs)
    run_each_set(workload, &profiler);
  const std::vector<runtime::StepProfile> steps = profiler.steps();
  double all_seconds = 0;
  for (const runtime::StepProfile& step : steps) all_seconds += step.seconds;
  std::vector<StepTiming> timings;
  timings.reserve(steps.size());
  for (const runtime::StepProfile& step : steps)
    timings.push_back(timing_of(workload.session->plan(), step, runs, all_seconds));
  return timings;
}

void compare_with_roofline(std::span<StepTiming> timings, const Peak& peak) {
  for (StepTiming& timing : timings) {
    const double of_fma = peak.fma_gflops > 0 ? timing.gflops / peak.fma_gflops : 0;
    const double of_memory = timing.gb_per_s / std::max(peak.read_gb_per_s, peak.copy_gb_per_s);
    timing.roofline_share = std::max(of_fma, of_memory);
    timing.memory_bound = of_memory > of_fma;
  }
}

std::string trace_a_run(const Workload& workload) {
  run_each_set(workload);  // Wakes the workers.
  runtime::Timeline timeline(workload.session->pool()->threads());
  run_each_set(workload, &timeline);
  return to_trace(workload.session->plan(), timeline.events());
}

double generated_share(std::span<const StepTiming> timings) {
  double share = 0;
  for (const StepTiming& timing : timings)
    if (timing.step.work == StepSummary::Work::Kernel) share += timing.share;
  return std::min(share, 1.0);
}

// getrusage would count the peak of the process that started this one.
int64_t peak_rss_bytes() {
  const std::string status = try_read_file("/proc/self/status").value_or("");
  return number_after(status, "VmHWM:").value_or(0) * 1024;
}

}  // namespace

ExitStatus bench_command(const Arguments& arguments) {
  Workload workload = {prepare_with_inputs(arguments)};
  const api::Session& session = *workload.session;
  const OutputRequests requests(arguments, session.plan().outputs);
  BenchReport report{.inputs = describe_inputs(workload),
                     .cached = workload.cached,
                     .threads = workload.session->pool()->threads(),
                     .callers = arguments.callers,
                     .input_sets = workload.input_sets.size()};
  (workload.compiled ? report.compile_ms : report.load_ms.emplace()) = workload.seconds * 1e3;
  const bool is_on_gpu = session.device() != kHostMemory;
  if (arguments.keep_on_device && !is_on_gpu)
    throw UsageError("--keep-on-device needs a GPU, as from --device cuda");
  if (is_on_gpu) {
    report.includes_copies = !arguments.keep_on_device;
    report.device = fmt::format("cuda://{}", session.device());
    report.card = runtime::cuda::describe_card(session.device()).name;
  }
  if (!arguments.gives_inputs()) {
    for (const auto& [name, type] : report.inputs)
      Reporter(arguments.diagnostics).remark(fmt::format("made up input '{}': {}", name, type));
  }

  const Stopwatch first_run;
  std::vector<RuntimeValue> outputs = session.run(workload.input_sets.front());
  for (const InputSet& inputs : std::span(workload.input_sets).subspan(1)) session.run(inputs);
  report.first_run_ms = first_run.seconds() * 1e3;
  FileGroup files;
  if (!requests.fulfil(std::exchange(outputs, {}), files, arguments.json ? note : print)) {
    files.commit();
    return ExitStatus::Refused;
  }
  // A file that cannot be written is reported before the timing, not after it.
  AtomicFile* trace = arguments.trace_path.empty() ? nullptr : &files.add(arguments.trace_path);

  if (arguments.keep_on_device) keep_on_gpu(workload);
  const double warm_up_seconds = (arguments.seconds * kWarmUpPart) - first_run.seconds();
  report.times = time_runs(workload, arguments.callers, warm_up_seconds, arguments.seconds);
  const double profile_part = arguments.profile ? kFullProfilePart : kShareProfilePart;
  std::vector<StepTiming> profile = profile_runs(workload, arguments.seconds * profile_part);
  report.generated_share = generated_share(profile);
  const api::Session::MemoryUse memory = session.memory_use();
  report.arena_bytes = memory.arena_bytes;
  report.activation_bytes = memory.activation_bytes;
  report.peak_rss_bytes = peak_rss_bytes();  // Before what follows adds to it.
  if (trace != nullptr) {
    const std::string text = trace_a_run(workload);
    trace->write(std::as_bytes(std::span(text)));
  }
  if (arguments.profile && !is_on_gpu)
    compare_with_roofline(profile, report.peak.emplace(measure_peak(*session.pool())));
  if (arguments.profile) report.profile = std::move(profile);
  print(arguments.json ? to_json(report) : to_text(report));
  files.commit();
  return ExitStatus::Done;
}

}  // namespace onnxc::tools::cli
