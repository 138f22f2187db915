#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/invocation.h"
#include "cli/made_up_inputs.h"
#include "cli/outputs.h"
#include "cli/reports.h"
#include "cli/stopwatch.h"
#include "support/file.h"
#include "support/text.h"

namespace onnxc::cli {
namespace {

using Inputs = std::span<const std::optional<Datum>>;

// Parts of --seconds that are spent before and after the timed runs.
constexpr double kWarmUpPart = 0.1;
constexpr double kShareProfilePart = 0.1;
constexpr double kFullProfilePart = 0.5;

// Only the latest times are kept, or those of a tiny model would swell the peak memory.
constexpr int64_t kMaxSamples = int64_t{1} << 17;

Invocation prepare_with_inputs(Arguments arguments) {
  if (arguments.gives_inputs()) return prepare_invocation(arguments);
  // They size the inputs that are made up, and so suit a program too.
  std::erase(arguments.compile_flags, "--shape");
  std::erase(arguments.compile_flags, "--dim");
  Invocation invocation = prepare_invocation(arguments);
  const std::span<const plan::Port> ports = invocation.program->plan().inputs;
  // A model that was compiled with them has them in its ports.
  invocation.inputs =
      make_up_inputs(ports, invocation.compiled ? DefineOptions{} : arguments.compile.define);
  return invocation;
}

std::vector<std::pair<std::string, std::string>> describe_inputs(const Invocation& invocation) {
  std::vector<std::pair<std::string, std::string>> described;
  for (size_t i = 0; i < invocation.inputs.size(); ++i) {
    if (const std::optional<Datum>& input = invocation.inputs[i])
      described.emplace_back(invocation.program->plan().inputs[i].name, describe(*input));
  }
  return described;
}

void time_runs(Context& context, Inputs inputs, double seconds, BenchReport& report) {
  std::vector<double> samples;
  samples.reserve(kMaxSamples);
  report.min_ms = std::numeric_limits<double>::infinity();
  const Stopwatch stopwatch;
  double before = 0;
  do {
    context.run(inputs);
    const double after = stopwatch.seconds();
    const double ms = (after - before) * 1e3;
    if (report.runs < kMaxSamples) samples.emplace_back();
    samples[report.runs++ % kMaxSamples] = ms;
    report.min_ms = std::min(report.min_ms, ms);
    before = after;
  } while (before < seconds);
  std::sort(samples.begin(), samples.end());
  report.median_ms = (samples[(samples.size() - 1) / 2] + samples[samples.size() / 2]) / 2;
  report.p99_ms = samples[samples.size() * 99 / 100];
}

StepTiming timing_of(const plan::Plan& plan, const StepProfile& step, int64_t runs,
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

std::vector<StepTiming> profile_runs(Context& context, const Invocation& invocation,
                                     double seconds) {
  context.start_profile();
  int64_t runs = 0;
  for (const Stopwatch stopwatch; runs == 0 || stopwatch.seconds() < seconds; ++runs)
    context.run(invocation.inputs);
  const std::vector<StepProfile> steps = context.stop_profile();
  double all_seconds = 0;
  for (const StepProfile& step : steps) all_seconds += step.seconds;
  std::vector<StepTiming> timings;
  timings.reserve(steps.size());
  for (const StepProfile& step : steps)
    timings.push_back(timing_of(invocation.program->plan(), step, runs, all_seconds));
  return timings;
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
  const std::vector<std::string_view> words = split(status, " \t\n");
  for (size_t i = 1; i < words.size(); ++i)
    if (words[i - 1] == "VmHWM:") return parse_number<int64_t>(words[i]).value_or(0) * 1024;
  return 0;
}

}  // namespace

ExitStatus bench_command(const Arguments& arguments) {
  const Invocation invocation = prepare_with_inputs(arguments);
  const OutputRequests requests(arguments, invocation.program->plan().outputs);
  BenchReport report{.inputs = describe_inputs(invocation), .threads = invocation.pool->threads()};
  (invocation.compiled ? report.compile_ms : report.load_ms.emplace()) = invocation.seconds * 1e3;
  if (!arguments.gives_inputs()) {
    for (const auto& [name, type] : report.inputs)
      Reporter(arguments.diagnostics).remark(fmt::format("made up input '{}': {}", name, type));
  }

  Context context(invocation.program, invocation.pool);
  const Stopwatch warming_up;
  std::vector<Datum> outputs = context.run(invocation.inputs);
  report.first_run_ms = warming_up.seconds() * 1e3;
  if (!requests.fulfil(std::exchange(outputs, {}), arguments.json ? note : print))
    return ExitStatus::Refused;
  while (warming_up.seconds() < arguments.seconds * kWarmUpPart) context.run(invocation.inputs);

  time_runs(context, invocation.inputs, arguments.seconds, report);
  const double profile_part = arguments.profile ? kFullProfilePart : kShareProfilePart;
  const std::vector<StepTiming> profile =
      profile_runs(context, invocation, arguments.seconds * profile_part);
  report.generated_share = generated_share(profile);
  if (arguments.profile) report.profile = profile;
  report.arena_bytes = context.arena_bytes();
  report.peak_rss_bytes = peak_rss_bytes();
  print(arguments.json ? to_json(report) : to_text(report));
  return ExitStatus::Done;
}

}  // namespace onnxc::cli
