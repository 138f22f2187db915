#include "runtime/exec/kernel_caller.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>
#include <iterator>
#include <utility>

#include "base/support/checked.h"
#include "base/support/interruption.h"
#include "runtime/exec/kernel_errors.h"

namespace onnxc::runtime {
namespace {

// Below both, a kernel takes under about 3 µs, and other threads would cost more than they save.
constexpr int64_t kOperationsWorthSharing = 100'000;
constexpr int64_t kBytesWorthSharing = int64_t{64} << 10;

// A long kernel runs in rounds, between which it can be stopped. Operations differ a hundredfold in
// cost, so only the first round is sized by them. Each thread gets enough tasks of a round to end
// together with the others.
constexpr int64_t kOperationsInFirstRound = int64_t{1} << 29;
constexpr std::chrono::duration<double> kRoundTime(0.25);
constexpr int64_t kTasksInARound = 16;

// Prefetchers stop at a page's end, so no thread pulls in the lines of another.
constexpr int64_t kScratchGranule = 4096;

struct ScratchHeader {
  KernelTrap trap;
  int64_t note;
  int64_t step;  // The one that the note is from.
};
static_assert(offsetof(ScratchHeader, note) == kScratchNoteOffset);

template <double (*function)(double)>
double unary(double x, double /*ignored*/) {
  return function(x);
}

// In the order of Import.
constexpr ImportFunction kImports[] = {
    unary<std::exp>,   unary<std::expm1>, unary<std::log>,  unary<std::log1p>, unary<std::tanh>,
    unary<std::erf>,   unary<std::sin>,   unary<std::cos>,  unary<std::tan>,   unary<std::asin>,
    unary<std::acos>,  unary<std::atan>,  unary<std::sinh>, unary<std::cosh>,  unary<std::asinh>,
    unary<std::acosh>, unary<std::atanh>, std::pow,         std::fmod};
static_assert(std::size(kImports) == kImportCount);

}  // namespace

KernelCaller::KernelCaller(const Program::State& program, std::shared_ptr<ThreadPool> pool)
    : program_(program),
      pool_(std::move(pool)),
      threads_(pool_ ? pool_->threads() : 1),
      scratch_of_(threads_) {
  if (GuardPages::are_wanted()) guard_pages_.emplace();
  for (const plan::Region& region : program.plan.regions) {
    for (const plan::Step& step : region.steps) {
      const auto* call = std::get_if<plan::CallKernel>(&step.action);
      if (call == nullptr) continue;
      addresses_.resize(std::max(addresses_.size(), call->buffers.size()));
      parameters_.resize(std::max(parameters_.size(), call->parameters.size()));
    }
  }
}

void KernelCaller::call(const plan::CallKernel& call, const ExpressionValues& values,
                        const Buffers& buffers, StepObserver* observer) {
  if (values[call.tasks] <= 0) return;
  check_operations(values[call.operations]);
  for (size_t i = 0; i < call.buffers.size(); ++i)
    addresses_[i] = buffers.address(call.buffers[i].buffer) + values[call.buffers[i].byte_offset];
  for (size_t i = 0; i < call.parameters.size(); ++i) parameters_[i] = values[call.parameters[i]];
  const int64_t scratch_bytes = std::max(values[call.scratch_bytes], kScratchHeaderBytes);
  if (guard_pages_) {
    guard_pages_->call(call, buffers, addresses_, scratch_of_, scratch_bytes,
                       [&] { run_all_tasks(call, values, observer); });
    return;
  }
  provide_scratch(scratch_bytes);
  run_all_tasks(call, values, observer);
}

void KernelCaller::run_all_tasks(const plan::CallKernel& call, const ExpressionValues& values,
                                 StepObserver* observer) {
  ++steps_;
  const int64_t tasks = values[call.tasks];

  const int64_t operations = values[call.operations];
  if (operations <= kOperationsWorthSharing && values[call.bytes_moved] <= kBytesWorthSharing) {
    run_tasks(call, 0, 0, tasks);
    return;
  }
  const int64_t fewest = kTasksInARound * threads_;
  int64_t round = tasks / std::max<int64_t>(operations / kOperationsInFirstRound / threads_, 1);
  int64_t first = 0;
  while (tasks - first >= 2 * std::max(round, fewest)) {
    round = std::max(round, fewest);
    const auto start = std::chrono::steady_clock::now();
    share_tasks(call, first, round, observer);
    first += round;
    const double growth = kRoundTime / (std::chrono::steady_clock::now() - start);
    round = static_cast<int64_t>(
        std::min(static_cast<double>(round) * growth, static_cast<double>(tasks)));
    check_interruption();
  }
  share_tasks(call, first, tasks - first, observer);
}

void KernelCaller::share_tasks(const plan::CallKernel& call, int64_t first, int64_t count,
                               StepObserver* observer) {
  if (threads_ == 1 || count == 1) {
    run_tasks(call, 0, first, first + count);
    return;
  }
  claim_pool();
  pool_->run(count, [this, &call, first, observer](int thread, int64_t begin, int64_t end) {
    if (observer != nullptr) observer->tasks_began(thread);
    run_tasks(call, thread, first + begin, first + end);
    if (observer != nullptr) observer->tasks_ended(thread);
  });
}

void KernelCaller::provide_scratch(int64_t bytes) {
  if (bytes <= scratch_stride_) {
    scratch_.reserve(bytes * threads_);  // So much is still needed.
    return;
  }
  const int64_t stride = checked_multiply(ceil_divide(bytes, kScratchGranule), kScratchGranule);
  scratch_stride_ = 0;  // A failure to grow leaves no memory at all.
  scratch_.reserve(checked_multiply(stride, threads_));
  scratch_stride_ = stride;
  for (int thread = 0; thread < threads_; ++thread)
    new (scratch_of_[thread] = scratch_.data() + (thread * stride)) ScratchHeader{};
}

void KernelCaller::run_tasks(const plan::CallKernel& call, int thread, int64_t begin,
                             int64_t end) const {
  std::byte* scratch = scratch_of_[thread];
  auto& header = *reinterpret_cast<ScratchHeader*>(scratch);
  if (std::exchange(header.step, steps_) != steps_) header.note = 0;
  const KernelFunction kernel = program_.kernels[call.kernel];
  const int32_t status =
      kernel(addresses_.data(), parameters_.data(), scratch, begin, end, kImports);
  if (status != 0) report_trap(call, status, scratch);
}

void KernelCaller::report_trap(const plan::CallKernel& call, int32_t status,
                               const std::byte* scratch) const {
  KernelTrap trap{};
  std::memcpy(&trap, scratch, sizeof(trap));
  throw index_error(program_.plan, call, status, trap.index, trap.extent);
}

}  // namespace onnxc::runtime
