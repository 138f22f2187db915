// What `bench`, `peak` and `inspect` find, ready to be printed as text or as JSON.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/support/diagnostic.h"
#include "base/support/thread_pool.h"
#include "opt/precision/precision_map.h"
#include "runtime/exec/observer.h"
#include "runtime/format/plan.h"
#include "tools/cli/invocation.h"

namespace onnxc::tools::cli {

// What this machine can do at best: the two sides of its roofline.
struct Peak {
  int threads = 0;
  double fma_gflops = 0;  // In float32, on the host target's vectors; 0 if there is no such target.
  double read_gb_per_s = 0;  // From main memory.
  double copy_gb_per_s = 0;  // Bytes read and bytes written both count.
};

// Each figure is the best of several short trials. Takes about a third of a second.
Peak measure_peak(ThreadPool& pool);

// What the user is told of a step.
struct StepSummary {
  enum class Work : uint8_t { Kernel, Offloaded, Evaluated, Bookkeeping, ToGpu, ToHost };
  Work work = Work::Bookkeeping;
  std::string name;  // The kernel's or the back end's, or the reason for evaluating or copying.
  std::vector<SourceNode> nodes;
  // On a GPU, its kernel and any alternatives. The sizes of a run choose one.
  std::vector<plan::Kernel> launch;

  std::string title() const;  // For a line among other kinds of steps.
};

StepSummary summarize(const plan::Plan& plan, const plan::Step& step);

struct StepTiming {
  StepSummary step;
  double calls_per_run = 0;
  double mean_ms = 0;  // Of all its calls in one run.
  double min_ms = 0;   // Of one call.
  double share = 0;
  double gflops = 0;
  double gb_per_s = 0;
  double roofline_share = 0;  // Of the peak that it comes closer to.
  bool memory_bound = false;  // That peak is the memory's.
};

struct RunTimes {
  double min_ms = 0;
  double median_ms = 0;
  double p99_ms = 0;
  int64_t runs = 0;  // Of all callers together, as is the rate.
  double runs_per_second = 0;
};

struct BenchReport {
  std::vector<std::pair<std::string, std::string>> inputs;  // The name and type of each.
  double compile_ms = 0;
  bool cached = false;
  std::optional<double> load_ms;  // Of a program.
  double first_run_ms = 0;
  RunTimes times;
  int threads = 0;
  std::string device;  // Both are empty on a CPU.
  std::string card;
  bool includes_copies = false;  // Of inputs and outputs, to and from a GPU.
  int callers = 1;
  size_t input_sets = 1;
  int64_t peak_rss_bytes = 0;
  int64_t arena_bytes = 0;
  int64_t activation_bytes = 0;
  double generated_share = 0;
  std::optional<Peak> peak;  // Only with a profile on a CPU.
  std::optional<std::vector<StepTiming>> profile;
};

struct Inspection {
  plan::Plan plan;
  std::vector<opt::LayerPrecision> precisions;             // Of a model that is given one.
  std::vector<std::pair<std::string, int64_t>> operators;  // With their counts, commonest first.
  std::vector<StepSummary> kernels;                        // One for each call.
  std::vector<StepSummary> offloaded;
  std::vector<StepSummary> evaluated;
  std::vector<StepSummary> copies;  // To and from a GPU.
  int64_t weights_bytes = 0;
  int64_t code_bytes = 0;
  std::optional<int64_t> arena_bytes;  // None if it depends on the inputs.
};

std::string to_text(const Peak& peak);
std::string to_text(const BenchReport& report);
std::string to_text(const Inspection& inspection, bool list_nodes);

std::string to_json(const Peak& peak);
std::string to_json(const BenchReport& report);
std::string to_json(const Inspection& inspection);

// In the Trace Event format, which Perfetto and Chrome open.
std::string to_trace(const plan::Plan& plan, std::span<const runtime::TraceEvent> events);

// One line of JSON each, for --diagnostics.
std::string error_record(std::string_view kind, const DiagnosticGroup& group);
std::string note_record(std::string_view text);

}  // namespace onnxc::tools::cli
