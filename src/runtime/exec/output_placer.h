// Brings a run's outputs into the caller's memory. Private to the runtime.
//
// A kernel writes there directly if the output's shape is known by then, and the memory overlaps no
// input. Any other output is copied when the run is over.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "runtime/exec/program_state.h"

namespace onnxc::runtime {

class OutputPlacer {
 public:
  explicit OutputPlacer(const Program::State& program);

  void begin(OutputMemory* memory, std::span<const std::optional<RuntimeValue>> inputs);

  // Where a held buffer that is about to be allocated is to lie; null if in memory of its own.
  std::byte* place(plan::BufferId id, const ExpressionValues& values) {
    return memory_ == nullptr || output_of_[id] == plan::kNone ? nullptr : ask_early(id, values);
  }

  // Afterwards each output refers to the caller's memory for it, or else borrows nothing.
  void finish(std::span<RuntimeValue> outputs);

 private:
  std::byte* ask_early(plan::BufferId id, const ExpressionValues& values);

  const plan::Plan& plan_;
  std::vector<int32_t> output_of_;  // By buffer: the output whose shape is known when it is made.
  OutputMemory* memory_ = nullptr;
  std::span<const std::optional<RuntimeValue>> inputs_;
  std::vector<std::optional<std::byte*>> answers_;  // By output.
  Extents extents_;
};

}  // namespace onnxc::runtime
