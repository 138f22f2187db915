#include "tools/cli/timed_runs.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <limits>
#include <optional>
#include <system_error>
#include <vector>

#include "base/support/thread_start.h"
#include "tools/cli/stopwatch.h"

namespace onnxc::tools::cli {
namespace {

// Only the latest times are kept, or those of a tiny model would swell the peak memory.
constexpr int64_t kMaxSamples = int64_t{1} << 17;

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
  Callers(const Invocation& invocation, int count, double warm_up_seconds, double seconds)
      : invocation_(invocation),
        max_samples_(kMaxSamples / count),
        warm_up_seconds_(warm_up_seconds),
        seconds_(seconds),
        cold_(count),
        unfinished_(count) {}

  // With no context that has run already, it makes one.
  CallerTimes call(runtime::Context* used) {
    try {
      std::optional<runtime::Context> own;
      runtime::Context& context =
          used != nullptr ? *used : own.emplace(invocation_.program, invocation_.pool);
      if (own) run_each_set(context, invocation_);
      while (started_.seconds() < warm_up_seconds_) run_each_set(context, invocation_);
      run_until_all_arrive(context, cold_);
      CallerTimes times = time(context);
      run_until_all_arrive(context, unfinished_);
      return times;
    } catch (...) {
      give_up();
      throw;
    }
  }

  void give_up() { failed_ = true; }

 private:
  void run_until_all_arrive(runtime::Context& context, std::atomic<int>& missing) {
    for (--missing; missing > 0 && !failed_;) run_each_set(context, invocation_);
  }

  CallerTimes time(runtime::Context& context) const {
    CallerTimes times;
    times.samples_ms.reserve(max_samples_);
    const Stopwatch stopwatch;
    do {
      run_each_set(context, invocation_);
      const double now = stopwatch.seconds();
      const double ms = (now - times.seconds) * 1e3;
      if (times.runs < max_samples_) times.samples_ms.emplace_back();
      times.samples_ms[times.runs++ % max_samples_] = ms;
      times.min_ms = std::min(times.min_ms, ms);
      times.seconds = now;
    } while (times.seconds < seconds_ && !failed_);
    return times;
  }

  const Invocation& invocation_;
  int64_t max_samples_;
  double warm_up_seconds_;
  double seconds_;
  Stopwatch started_;
  std::atomic<int> cold_;
  std::atomic<int> unfinished_;
  std::atomic<bool> failed_ = false;
};

RunTimes summarize(const std::vector<CallerTimes>& callers) {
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

}  // namespace

void run_each_set(runtime::Context& context, const Invocation& invocation) {
  for (const InputSet& inputs : invocation.input_sets) context.run(inputs);
}

RunTimes time_runs(runtime::Context& context, const Invocation& invocation, int callers,
                   double warm_up_seconds, double seconds) {
  Callers all(invocation, callers, warm_up_seconds, seconds);
  const auto call_anew = [&] { return all.call(nullptr); };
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
  std::vector<CallerTimes> times = {all.call(&context)};
  for (std::future<CallerTimes>& other : others) times.push_back(other.get());
  return summarize(times);
}

}  // namespace onnxc::tools::cli
