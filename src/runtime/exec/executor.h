// Walks the steps of a plan for one caller. Private to the runtime.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/support/interruption.h"
#include "runtime/exec/buffers.h"
#include "runtime/exec/kernel_caller.h"
#include "runtime/exec/offload_caller.h"
#include "runtime/exec/output_placer.h"

namespace onnxc::runtime {

class Executor {
 public:
  Executor(std::shared_ptr<const Program> program, std::shared_ptr<ThreadPool> pool,
           std::shared_ptr<RandomStreams> streams = nullptr);

  // These are Context's.
  std::vector<RuntimeValue> run(std::span<const std::optional<RuntimeValue>> inputs,
                                OutputMemory* memory);
  void start_profile();
  std::vector<StepProfile> stop_profile();
  void start_trace();
  std::vector<TraceEvent> stop_trace();
  int64_t arena_bytes() const { return buffers_.arena_bytes(); }
  int64_t activation_bytes() const {
    return arena_bytes() + kernels_.scratch_bytes() + offloads_.scratch_bytes() +
           buffers_.peak_held_bytes();
  }

  // Called after each step, while its results are still there.
  using Observer = std::function<void(const plan::Step& step, double seconds,
                                      const Buffers& buffers, const ExpressionValues& values)>;
  void observe(Observer observer) { observer_ = std::move(observer); }

 private:
  void hold_inputs(std::span<const std::optional<RuntimeValue>> inputs);
  void abandon_run();
  void free_excess();
  RuntimeValue read(const plan::Operand& operand);
  template <class T>
  T read_scalar(const plan::Operand& operand);

  // Where the region leaves its results, for whoever ran it to take or reset.
  std::span<Holding> results_of(plan::RegionId id, size_t count);
  // The region's inputs are held already.
  std::span<Holding> run_region(plan::RegionId id, size_t result_count);
  void run_step(const plan::Step& step, size_t number);
  void perform(const plan::Step& step, size_t number);
  void perform_watched(const plan::Step& step, size_t number);
  void perform_observed(const plan::Step& step, size_t number);
  void perform_timed(const plan::Step& step, size_t number);

  void perform(const plan::CallKernel& call) {
    kernels_.call(call, values_, buffers_, trace_.get());
  }
  void perform(const plan::Offload& region) {
    kernels_.claim_pool();
    offloads_.call(region, values_, buffers_);
  }
  void perform(const plan::CheckGuard& guard) const;
  void perform(const plan::BindSymbol& bind);
  void perform(const plan::WriteDims& write);
  void perform(const plan::Evaluate& evaluate, const EvaluatedStep& function);
  void perform(const plan::Branch& branch);
  void perform(const plan::Loop& repeat);

  std::shared_ptr<const Program> owner_;
  const Program::State& program_;
  const plan::Plan& plan_;
  ExpressionValues values_;
  Buffers buffers_;
  KernelCaller kernels_;
  OffloadCaller offloads_;
  OutputPlacer placer_;
  std::shared_ptr<RandomStreams> streams_;
  Watch* watch_ = nullptr;                     // The running thread's.
  std::vector<std::vector<Holding>> results_;  // By region.
  Holding passing_;                            // Empty between uses.
  std::vector<StepProfile> profile_;           // By step number; empty unless profiling.
  std::unique_ptr<Trace> trace_;
  Observer observer_;
  uint64_t runs_ = 0;
};

}  // namespace onnxc::runtime
