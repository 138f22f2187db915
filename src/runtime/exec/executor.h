// Runs the steps of a program for one caller at a time. Clients go through api::Session.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "runtime/cuda/device.h"
#include "runtime/exec/buffers.h"
#include "runtime/exec/kernel_caller.h"
#include "runtime/exec/offload_caller.h"
#include "runtime/exec/ports.h"

namespace onnxc::runtime {

class GpuCaller;

// It keeps its arenas, so that a repeated run allocates only its outputs.
class Executor {
 public:
  // The pool may be null. Without `streams`, its random operators get new ones. A program for a
  // GPU is loaded onto `card`, unless it is there already.
  Executor(std::shared_ptr<const Program> program, std::shared_ptr<ThreadPool> pool,
           std::shared_ptr<RandomStreams> streams = nullptr, int card = 0);
  ~Executor();

  // One entry for each of the plan's inputs, checked here. Throws Error, and stays usable.
  // An output that lies in `memory` has no owner. A CancellationToken on this thread can stop the
  // run.
  //
  // On a GPU, a tensor may be given on either side. Memory on the card is used after the work that
  // is on the caller's `stream`, or else on the default one. Without a `stream` the run ends when
  // the card's work has. With one it may return sooner, if no output comes to the host and no index
  // is left to check: later work on that stream sees the outputs, and may then change the inputs.
  // A run that is stopped waits for the launches that the driver has.
  std::vector<RuntimeValue> run(std::span<const std::optional<RuntimeValue>> inputs,
                                OutputMemory* memory = nullptr, StepObserver* observer = nullptr,
                                std::optional<cuda::Stream> stream = {});

  // The most that any run has needed: for its arenas, and for those, the kernels' scratch memory
  // and the tensors that it allocates, outputs included.
  int64_t arena_bytes() const { return buffers_.arena_bytes(); }
  int64_t activation_bytes() const {
    return arena_bytes() + kernels_.scratch_bytes() + offloads_.scratch_bytes() +
           buffers_.peak_heap_bytes();
  }

 private:
  std::vector<RuntimeValue> run_steps(std::span<const std::optional<RuntimeValue>> inputs);
  std::vector<RuntimeValue> run_on_gpu(std::span<const std::optional<RuntimeValue>> inputs,
                                       const OutputMemory* memory,
                                       std::optional<cuda::Stream> stream);
  void set_inputs(std::span<const std::optional<RuntimeValue>> inputs);
  void abandon_run();
  void free_excess();
  template <class T>
  T read_scalar(const plan::Operand& operand);

  // Where the region leaves its results, for whoever ran it to take or reset.
  std::span<HeapValue> results_of(plan::RegionId id, size_t count);
  // The region's inputs are set already.
  std::span<HeapValue> run_region(plan::RegionId id, size_t result_count);
  void run_step(const plan::Step& step, size_t number);
  void perform(const plan::Step& step, size_t number);
  void perform_observed(const plan::Step& step, size_t number);

  void perform(const plan::Offload& subgraph) {
    kernels_.claim_pool();
    offloads_.call(subgraph, values_, buffers_);
  }
  void perform(const plan::CheckGuard& guard) const;
  void perform(const plan::BindSymbol& bind);
  void perform(const plan::WriteDims& write);
  void call(const StepFunction& function, std::span<const plan::ExpressionId> scalars,
            std::span<const plan::Operand> operands, std::span<const plan::BufferId> results);
  void perform(const plan::Branch& branch);
  void perform(const plan::Loop& loop);
  void perform(const plan::Transfer& transfer);

  std::shared_ptr<const Program> owner_;
  const Program::State& program_;
  const plan::Plan& plan_;
  ExpressionValues values_;
  std::unique_ptr<GpuCaller> gpu_;  // Null for a program for a CPU.
  Buffers buffers_;
  KernelCaller kernels_;
  OffloadCaller offloads_;
  OutputPlacer placer_;
  std::shared_ptr<RandomStreams> streams_;
  RunContext context_;
  StepObserver* observer_ = nullptr;
  std::vector<std::vector<HeapValue>> results_;  // By region.
  HeapValue passing_;                            // Empty between uses.
  uint64_t runs_ = 0;
};

}  // namespace onnxc::runtime
