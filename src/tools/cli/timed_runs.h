// Times the runs of `bench`, from one caller or from several at once.
#pragma once

#include <cstdint>

#include "tools/cli/invocation.h"

namespace onnxc::tools::cli {

struct RunTimes {
  double min_ms = 0;
  double median_ms = 0;
  double p99_ms = 0;
  int64_t runs = 0;  // Of all callers together, as is the rate.
  double runs_per_second = 0;
};

// What `bench` calls a run: one call for each set of inputs.
void run_each_set(runtime::Context& context, const Invocation& invocation);

// `context` is the first caller's. Each other one gets a thread and a context of its own.
RunTimes time_runs(runtime::Context& context, const Invocation& invocation, int callers,
                   double warm_up_seconds, double seconds);

}  // namespace onnxc::tools::cli
