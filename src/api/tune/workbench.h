// Compiles a model in many ways, and runs and times it. It holds one program at a time.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "api/session/session.h"
#include "api/tune/samples.h"
#include "api/tune/stored_outputs.h"
#include "frontend/onnx/model_files.h"
#include "ir/graph.h"

namespace onnxc::api::tuning {

// Each is the least of several runs, which other work on the machine disturbs least.
struct Timing {
  struct Step {
    std::vector<plan::NodeId> nodes;
    double seconds = 0;
  };
  double seconds = 0;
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

  // Several run at once. `take` is called in order, on this thread.
  void run(std::span<const Sample> samples, const Take& take);
  Timing time(const Sample& sample) const;

 private:
  const onnx::ModelFiles& source_;
  Options options_;
  Target target_;
  bool runs_target_ = false;
  ThreadPool callers_;
  std::shared_ptr<const runtime::Program> program_;
};

}  // namespace onnxc::api::tuning
