// A loaded program: its plan, its code made executable, and its weights. An Executor runs it.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "base/support/run_context.h"
#include "runtime/format/executable.h"

namespace onnxc::runtime {

struct ProgramFile;

// The runtime links neither the evaluator nor the library kernels. Whoever loads a program that
// needs them passes a Fallback, which turns each such step into a function for any thread to call.
using StepFunction =
    std::function<std::vector<RuntimeValue>(std::span<const RuntimeValue>, const RunContext&)>;
struct Fallback {
  std::function<StepFunction(const plan::Evaluate&)> evaluate;
  std::function<StepFunction(const plan::CallLibrary&)> call_library;
};

// Immutable, and shared between threads. One for a GPU needs no driver until it has an Executor.
class Program {
 public:
  // Both throw Error if the program is damaged or needs what this CPU lacks.
  static std::shared_ptr<const Program> load(ProgramFile file, const Fallback& fallback);
  static std::shared_ptr<const Program> load(Executable executable, const Fallback& fallback);
  // The same program, but that it uses the weights of `others` wherever they equal its own, byte
  // for byte. Unless there are none, its weights are no longer one block, and cannot be saved.
  static std::shared_ptr<const Program> share_weights(
      std::shared_ptr<const Program> program,
      std::span<const std::shared_ptr<const Program>> others, const Fallback& fallback);
  ~Program();

  const plan::Plan& plan() const;
  std::span<const std::byte> code() const;  // Where it runs.
  std::span<const std::byte> weights() const;
  std::span<const std::byte> weights_of(plan::BufferId buffer) const;  // Empty if it is none.
  // The check that `map=1` leaves out, for whoever is about to give the weights a new checksum.
  void check_mapped_weights() const;

  struct State;
  explicit Program(std::unique_ptr<State> state);
  const State& state() const { return *state_; }

 private:
  std::unique_ptr<State> state_;
};

// Memory of the caller's for the outputs of a run. It may be that of an input.
class OutputMemory {
 public:
  virtual ~OutputMemory() = default;
  // Called once for each output that is a tensor, but not of strings. Null leaves it to the
  // runtime. It may throw Error, to refuse the shape.
  virtual std::byte* for_output(size_t output, DType dtype, std::span<const int64_t> extents) = 0;
  // Whether the output is to stay on the session's GPU, where `for_output` then points. Strings and
  // containers come to the host whatever this says. A program for a CPU refuses it.
  virtual bool is_on_gpu(size_t /*output*/) const { return false; }
};

// Leaves all outputs on the GPU, in memory that they own.
class OutputsOnGpu final : public OutputMemory {
 public:
  std::byte* for_output(size_t /*output*/, DType /*dtype*/,
                        std::span<const int64_t> /*extents*/) override {
    return nullptr;
  }
  bool is_on_gpu(size_t /*output*/) const override { return true; }
};

}  // namespace onnxc::runtime
