// A session is a loaded program with its threads. Every client runs programs through one.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "api/session/options.h"
#include "base/support/interruption.h"
#include "runtime/cuda/device.h"
#include "runtime/exec/observer.h"
#include "runtime/exec/program.h"

namespace onnxc::api {

// A program is native code, so a file that is named as a model is never taken for one.
bool is_named_onnx(const std::string& path);

// All of these give the program the evaluator, in a build that has one.
std::shared_ptr<const runtime::Program> load_program(runtime::Executable executable);
std::shared_ptr<const runtime::Program> load_program(runtime::ProgramFile file);
std::shared_ptr<const runtime::Program> load_program(const std::string& path,
                                                     const RunOptions& options);
// For a program that the system's loader has mapped, with an executable copy of its code.
std::shared_ptr<const runtime::Program> load_program(std::span<const std::byte> lasting_bytes,
                                                     const std::byte* code,
                                                     const RunOptions& options);

// ONNX Runtime takes a list of one element for a scalar, and programs that were written for it rely
// on that.
void let_one_element_be_a_scalar(const plan::Port& port, std::optional<RuntimeValue>& input);

// Any number of threads may run it at once. On a CPU it takes no lock, so a forked child can use it
// too. A program for a GPU is loaded onto the card of RunOptions::gpu when its session is made.
class Session {
 public:
  // With the `streams` of another session, its random operators go on where that one's are.
  Session(std::shared_ptr<const runtime::Program> program, const RunOptions& options,
          std::shared_ptr<RandomStreams> streams = nullptr,
          std::shared_ptr<ThreadPool> pool = nullptr);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  const std::shared_ptr<const runtime::Program>& program() const { return program_; }
  const plan::Plan& plan() const { return plan_; }
  const std::shared_ptr<ThreadPool>& pool() const { return pool_; }
  int device() const { return device_; }  // The number of its GPU, or kHostMemory.

  // Both throw Kind::BadInput, with the names that there are.
  size_t input_index(std::string_view name) const;
  size_t output_index(std::string_view name) const;

  // As Executor::run.
  std::vector<RuntimeValue> run(std::span<const std::optional<RuntimeValue>> inputs,
                                runtime::OutputMemory* memory = nullptr,
                                runtime::StepObserver* observer = nullptr,
                                std::optional<runtime::cuda::Stream> stream = {}) const;

  struct MemoryUse {
    int64_t arena_bytes = 0;
    int64_t activation_bytes = 0;
  };
  MemoryUse memory_use() const;  // Of one caller, as the Executor counts it.

 private:
  struct PooledContext;  // One caller's Executor, and how it has been used.

  std::unique_ptr<PooledContext> take_context() const;
  void put_back(std::unique_ptr<PooledContext> pooled) const;
  void drop_unused_contexts() const;

  std::shared_ptr<const runtime::Program> program_;
  const plan::Plan& plan_;
  std::shared_ptr<ThreadPool> pool_;
  std::shared_ptr<RandomStreams> streams_;
  int device_;
  double timeout_;
  bool flushes_denormals_;
  std::unordered_map<std::string_view, size_t> input_indices_;
  std::unordered_map<std::string_view, size_t> output_indices_;
  mutable std::array<std::atomic<PooledContext*>, 256> idle_ = {};  // Owned, or null.
};

// Stops this thread's work once another thread sets a flag.
class Cancellation final : public CancellationToken {
 public:
  explicit Cancellation(const std::atomic<bool>& flag) : flag_(flag) {}

 private:
  void poll() override {
    if (flag_.load(std::memory_order_relaxed))
      throw Interrupted(Kind::Cancelled, "the caller cancelled the run");
  }

  const std::atomic<bool>& flag_;
};

}  // namespace onnxc::api
