// Turns a simplified graph into a plan, its kernels in loop IR, and recipes for its weights.
#pragma once

#include <memory>
#include <vector>

#include "base/target/target.h"
#include "cpu/loop/function.h"
#include "ir/graph.h"
#include "runtime/format/executable.h"

namespace onnxc::runtime {
class Backend;
}  // namespace onnxc::runtime

namespace onnxc::cpu {

struct Schedule {
  runtime::Executable executable;           // Without its code.
  std::vector<loop::Function> functions;    // One for each of the plan's kernels.
  std::vector<runtime::ValuePlace> places;  // Only with `note_places`, which changes no step.
};

struct ScheduleOptions {
  // Weights are transformed to save arithmetic up to this many times the size of the constants.
  double weight_growth = 1;
  const runtime::Backend* backend = nullptr;
  double offload_threshold = 0;  // As `partition` takes it.
  bool note_places = false;
};

// The recipes keep the graph alive.
Schedule schedule(const std::shared_ptr<const Graph>& graph, const Target& target,
                  const ScheduleOptions& options);

// One step, in which the evaluator runs the whole graph.
Schedule schedule_for_evaluator(const std::shared_ptr<const Graph>& graph);

}  // namespace onnxc::cpu
