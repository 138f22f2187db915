// Compiles a model in many ways, and runs and times it. It holds the float32 model's program, and
// one other at a time.
#pragma once

#include <functional>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "api/session/session.h"
#include "api/tune/samples.h"
#include "frontend/onnx/model_files.h"
#include "ir/graph.h"

namespace onnxc::api::tuning {

using Outputs = std::vector<RuntimeValue>;

// In runs of the float32 model, which is timed in turns with the program: a machine's speed may
// halve from one second to the next. Each is the least of several runs.
struct Timing {
  struct Step {
    std::vector<plan::NodeId> nodes;
    double time = 0;
  };
  double time = 0;
  std::vector<Step> steps;  // In the plan's order.
};

class Workbench {
 public:
  // Takes a sample's number among those that are run, and its outputs. False stops the runs.
  using Take = std::function<bool(size_t index, const Outputs& outputs)>;

  Workbench(const onnx::ModelFiles& source, Options options);  // `source` must outlive it.

  const Target& target() const { return target_; }
  // If not, this machine's CPU stands in for the target. It rounds alike, at a speed of its own.
  bool runs_target() const { return runs_target_; }
  int threads() const;  // Of a timed run.

  // A new graph each time, as the pass that applies a precision map gets it.
  std::shared_ptr<Graph> import() const;
  // Each of these replaces the program. With no map, it is the float32 model.
  void load(std::shared_ptr<const opt::PrecisionMap> map);
  void load_probe(std::shared_ptr<Graph> graph);  // For this machine's CPU.

  const plan::Plan& plan() const { return program_->plan(); }
  int64_t program_bytes() const;

  // Several run at once. `take` is called in order, on this thread, and `fetch` on any.
  void run(std::span<const Sample> samples, const Take& take);
  void run(size_t count, const std::function<Sample(size_t index)>& fetch, const Take& take);
  Timing time(const Sample& sample);  // Not of a probe, nor of a map unless it runs the target.
  double plain_seconds() const { return plain_seconds_; }  // Its least time so far.

 private:
  const onnx::ModelFiles& source_;
  Options options_;
  Target target_;
  bool runs_target_ = false;
  ThreadPool callers_;
  std::shared_ptr<const runtime::Program> plain_;
  double plain_seconds_ = std::numeric_limits<double>::infinity();
  std::shared_ptr<const runtime::Program> program_;
};

}  // namespace onnxc::api::tuning
