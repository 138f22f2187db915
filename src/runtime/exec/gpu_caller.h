// What one caller's runs ask of a GPU: launches, copies, and the outputs' way home. Private to the
// runtime. But for its constructor and `abandon_run`, it needs the card's context to be current.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "runtime/cuda/queue.h"
#include "runtime/cuda/resident_program.h"
#include "runtime/exec/allocators.h"
#include "runtime/exec/program_state.h"

namespace onnxc::runtime {

class Buffers;
class OutputPlacer;

class GpuCaller {
 public:
  GpuCaller(const Program& program, int card);

  const cuda::Card& card() const { return queue_->card(); }
  cuda::Queue& queue() { return *queue_; }
  std::byte* weights_of(plan::BufferId id) const { return resident_->weights[id].get(); }

  void begin_run(std::span<const std::optional<RuntimeValue>> inputs, const OutputMemory* memory,
                 std::optional<cuda::Stream> stream);
  // Brings each output to where the caller wants it, as OutputPlacer::finish does on a CPU.
  void end_run(std::span<RuntimeValue> outputs, OutputPlacer& placer, Recycler& recycler);
  void abandon_run() { queue_->abandon(); }

  void call(const plan::CallKernel& call, size_t step, const ExpressionValues& values,
            const Buffers& buffers);
  void wait();  // Throws Kind::IndexOutOfRange if a kernel has met a bad index.

  // A run on another stream may not have finished with a tensor that it was given, or gave.
  void await_earlier_runs(const void* address) {
    cuda::await_contents(card(), address, queue_->stream());
  }

  Tensor allocate(DType dtype, Extents extents);
  void write(std::byte* to, const Tensor& from);  // To the device, from either side.
  Tensor copy_on_device(const Tensor& tensor);    // Likewise.
  Tensor copy_to_host(const Tensor& tensor, Recycler& recycler);  // From the device. It waits.

 private:
  Tensor begin_download(const Tensor& tensor, std::byte* memory, Recycler& recycler);
  [[noreturn]] void report(const GpuTrap& trap) const;

  const Program::State& program_;
  std::shared_ptr<const cuda::ResidentProgram> resident_;
  std::unique_ptr<cuda::Queue> queue_;
  std::vector<int64_t> arguments_;
  std::optional<cuda::Stream> stream_;  // The caller's, for this run.
  std::vector<const void*> inputs_;     // Those of this run that are on the device.
};

inline bool is_aligned_for_gpu(const std::byte* address) {
  return reinterpret_cast<uintptr_t>(address) % kGpuAlignment == 0;
}

}  // namespace onnxc::runtime
