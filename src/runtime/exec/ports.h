// What passes between a caller and a program: inputs are checked, and outputs made safe to keep.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "runtime/exec/heap_value.h"
#include "runtime/exec/program_state.h"

namespace onnxc::runtime {

// Makes `admitted` what the plan expects of `given`, which it may borrow, or throws Kind::BadInput.
// An input of an optional type may be given bare, or left out to hold nothing.
void admit_input(const plan::Port& port, const std::optional<RuntimeValue>& given,
                 HeapValue& admitted);

// Throws what `admit_input` would.
void check_input(const plan::Port& port, const std::optional<RuntimeValue>& given);

// For a tensor that is on a GPU, but not on `card`, which may be kHostMemory.
Error misplaced_input(const plan::Port& port, int device, int card);

// Copies what merely borrows from the caller, as an output that is one of the inputs may.
void take_ownership(RuntimeValue& output);

// `cause` tells why something that a caller gave could not be made into a value at all.
Error unusable_input(const plan::Port& port, const Error& cause);

// Brings a run's outputs into the caller's memory. A kernel writes there directly if the output's
// shape is known by then, and the memory overlaps no input. Any other is copied after the run.
class OutputPlacer {
 public:
  explicit OutputPlacer(const Program::State& program);

  void begin(OutputMemory* memory, std::span<const std::optional<RuntimeValue>> inputs);

  // Where a heap buffer that is about to be allocated is to lie; null if in memory of its own.
  std::byte* place(plan::BufferId id, const ExpressionValues& values) {
    return memory_ == nullptr || output_of_[id] == plan::kNone ? nullptr : ask_early(id, values);
  }

  bool is_on_gpu(size_t output) const { return memory_ != nullptr && memory_->is_on_gpu(output); }
  // The caller's memory for an output that has been computed; null if there is none.
  std::byte* memory_for(size_t output, const Tensor& tensor);

  // For a CPU. Afterwards each output refers to the caller's memory for it, or else borrows
  // nothing.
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
