// A loaded program, and the state of one caller who runs it.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "program/image.h"
#include "support/thread_pool.h"

namespace onnxc {

// The runtime links no evaluator. Whoever loads a program that needs one passes a Fallback, which
// turns each Evaluate step into a function that threads may call at once.
using EvaluatedStep = std::function<std::vector<Datum>(std::span<const Datum>)>;
using Fallback = std::function<EvaluatedStep(const plan::Evaluate&)>;

// Immutable, and shared between threads.
class Program {
 public:
  // Both throw Error if the program is damaged or needs what this CPU lacks.
  static std::shared_ptr<const Program> load(const std::string& path, const Fallback& fallback);
  static std::shared_ptr<const Program> load(Image image, const Fallback& fallback);
  ~Program();

  const plan::Plan& plan() const;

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

// For one thread at a time. It keeps its arenas, so that a repeated run allocates only its outputs.
class Context {
 public:
  Context(std::shared_ptr<const Program> program, std::shared_ptr<ThreadPool> pool);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  // One entry for each of the plan's inputs, checked here. Throws Error, and stays usable.
  std::vector<Datum> run(std::span<const std::optional<Datum>> inputs);

  void start_profile();                     // Times every step of the runs that follow.
  std::vector<StepProfile> stop_profile();  // In the plan's order.
  int64_t arena_bytes() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace onnxc
