// Calls generated code, on as many threads as the work deserves. Private to the runtime.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/exec/buffers.h"
#include "runtime/exec/guard_pages.h"
#include "runtime/exec/observer.h"

namespace onnxc::runtime {

class KernelCaller {
 public:
  // With no pool, all work is done on the calling thread.
  KernelCaller(const Program::State& program, std::shared_ptr<ThreadPool> pool);

  // Allocates nothing, unless the kernel needs more scratch memory than any before it.
  void call(const plan::CallKernel& call, const ExpressionValues& values, const Buffers& buffers,
            StepObserver* observer);
  // Tells the pool, once in a run, that this caller is busy.
  void claim_pool() {
    if (pool_ && !running_) running_.emplace(*pool_);
  }
  void end_run() { running_.reset(); }
  void free_excess() {
    if (scratch_.free_if_oversized()) scratch_stride_ = 0;
  }

  ThreadPool* pool() const { return pool_.get(); }
  int64_t scratch_bytes() const { return scratch_stride_ * threads_; }

 private:
  void provide_scratch(int64_t bytes);
  void run_all_tasks(const plan::CallKernel& call, const ExpressionValues& values,
                     StepObserver* observer);
  void share_tasks(const plan::CallKernel& call, int64_t first, int64_t count,
                   StepObserver* observer);
  void run_tasks(const plan::CallKernel& call, int thread, int64_t begin, int64_t end) const;
  [[noreturn]] void report_trap(const plan::CallKernel& call, int32_t status,
                                const std::byte* scratch) const;

  const Program::State& program_;
  std::shared_ptr<ThreadPool> pool_;
  int threads_;
  std::optional<ThreadPool::Caller> running_;  // From the first kernel that is worth sharing.
  std::vector<void*> addresses_;               // The current call's; long enough for any.
  std::vector<int64_t> parameters_;
  Pages scratch_;
  std::vector<std::byte*> scratch_of_;  // By thread.
  std::optional<GuardPages> guard_pages_;
  int64_t steps_ = 0;
  int64_t scratch_stride_ = 0;  // The share of each thread.
};

}  // namespace onnxc::runtime
