// A loaded program, and the state of one caller who runs it.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/support/thread_pool.h"
#include "runtime/format/executable.h"

namespace onnxc::inline base {
class RandomStreams;
}  // namespace onnxc::inline base

namespace onnxc::runtime {

struct ProgramFile;

// The runtime links no evaluator. Whoever loads a program that needs one passes a Fallback, which
// turns each Evaluate step into a function that threads may call at once.
using EvaluatedStep = std::function<std::vector<RuntimeValue>(std::span<const RuntimeValue>)>;
using Fallback = std::function<EvaluatedStep(const plan::Evaluate&)>;

// Immutable, and shared between threads.
class Program {
 public:
  // All throw Error if the program is damaged or needs what this CPU lacks.
  static std::shared_ptr<const Program> load(const std::string& path, const Fallback& fallback);
  static std::shared_ptr<const Program> load(ProgramFile file, const Fallback& fallback);
  static std::shared_ptr<const Program> load(Executable executable, const Fallback& fallback);
  ~Program();

  const plan::Plan& plan() const;
  std::span<const std::byte> code() const;  // Where it runs.
  std::span<const std::byte> weights() const;

  struct State;
  explicit Program(std::unique_ptr<State> state);
  const State& state() const { return *state_; }

 private:
  std::unique_ptr<State> state_;
};

// What one step cost over the profiled runs. Branches and loops count through their own steps.
struct StepProfile {
  const plan::Step* step = nullptr;
  int64_t calls = 0;
  double seconds = 0;
  double fastest_call_seconds = 0;
  double operations = 0;
  double bytes_moved = 0;
};

// A step, or the part of a kernel's tasks that one thread of the pool took at once.
struct TraceEvent {
  static constexpr int kWholeStep = -1;

  const plan::Step* step = nullptr;
  int thread = kWholeStep;
  double begin_seconds = 0;  // Since the trace began.
  double end_seconds = 0;
};

// Memory of the caller's for the outputs of a run. It may be that of an input.
class OutputMemory {
 public:
  virtual ~OutputMemory() = default;
  // Called once for each output that is a tensor, but not of strings. Null leaves it to the
  // runtime. It may throw Error, to refuse the shape.
  virtual std::byte* for_output(size_t output, DType dtype, std::span<const int64_t> extents) = 0;
};

// For one thread at a time. It keeps its arenas, so that a repeated run allocates only its outputs.
class Context {
 public:
  // Without `streams`, its random operators get new ones.
  Context(std::shared_ptr<const Program> program, std::shared_ptr<ThreadPool> pool,
          std::shared_ptr<RandomStreams> streams = nullptr);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  // One entry for each of the plan's inputs, checked here. Throws Error, and stays usable.
  // An output that lies in `memory` has no owner. A Watch on this thread can stop the run.
  std::vector<RuntimeValue> run(std::span<const std::optional<RuntimeValue>> inputs,
                                OutputMemory* memory = nullptr);

  void start_profile();                     // Times every step of the runs that follow.
  std::vector<StepProfile> stop_profile();  // In the plan's order.
  void start_trace();                       // Records the runs that follow, up to a limit.
  std::vector<TraceEvent> stop_trace();

  // The most that any run has needed: for its arenas, and for those, the kernels' scratch memory
  // and the tensors that it allocates, outputs included.
  int64_t arena_bytes() const;
  int64_t activation_bytes() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace onnxc::runtime
