#include "runtime/exec/executor.h"

#include <fmt/core.h>

#include <bit>
#include <chrono>
#include <cstring>
#include <new>
#include <type_traits>
#include <utility>

#include "base/support/random_streams.h"
#include "runtime/exec/gpu_caller.h"
#include "runtime/exec/stacker.h"
#include "runtime/format/steps.h"

namespace onnxc::runtime {
namespace {

template <class T>
T only_element(const HeapValue& value) {
  ONNXC_CHECK(value.is_tensor() && !value.is_on_device() && value.size() == 1 &&
              bit_width(value.dtype()) == 8 * sizeof(T));
  T element;
  std::memcpy(&element, value.data(), sizeof(T));
  return element;
}

// Any other may have come from within the queue, which then can only be abandoned.
bool is_the_models_own(const Error& error) {
  const Kind kind = error.diagnostics().front().kind;
  return kind != Kind::Cancelled && kind != Kind::TimedOut && kind != Kind::OutOfMemory &&
         kind != Kind::GpuFailed && kind != Kind::UnsupportedGpu;
}

}  // namespace

Executor::Executor(std::shared_ptr<const Program> program, std::shared_ptr<ThreadPool> pool,
                   std::shared_ptr<RandomStreams> streams, int card)
    : owner_(std::move(program)),
      program_(owner_->state()),
      plan_(program_.plan),
      values_(program_.schedule),
      gpu_(plan_.is_for_gpu ? std::make_unique<GpuCaller>(*owner_, card) : nullptr),
      buffers_(owner_, values_, gpu_.get()),
      kernels_(program_, std::move(pool)),
      offloads_(program_, kernels_.pool()),
      placer_(program_),
      streams_(streams ? std::move(streams) : std::make_shared<RandomStreams>()),
      results_(plan_.regions.size()) {}

Executor::~Executor() = default;

std::vector<RuntimeValue> Executor::run(std::span<const std::optional<RuntimeValue>> inputs,
                                        OutputMemory* memory, StepObserver* observer,
                                        std::optional<cuda::Stream> stream) {
  try {
    context_ = {kernels_.pool(), streams_.get()};
    observer_ = observer;
    placer_.begin(memory, inputs);
    if (stream && !gpu_)
      throw Error(Kind::BadArgument, "a CUDA stream is given to a session that runs on the CPU");
    std::vector<RuntimeValue> outputs =
        gpu_ ? run_on_gpu(inputs, memory, stream) : run_steps(inputs);
    if (!gpu_) placer_.finish(outputs);
    kernels_.end_run();
    free_excess();
    return outputs;
  } catch (Error& error) {
    abandon_run();
    error.locate(Stage::Run);
    throw;
  } catch (...) {
    abandon_run();
    throw;
  }
}

std::vector<RuntimeValue> Executor::run_steps(std::span<const std::optional<RuntimeValue>> inputs) {
  set_inputs(inputs);
  std::vector<RuntimeValue> outputs;
  outputs.reserve(plan_.outputs.size());
  for (HeapValue& result : run_region(0, plan_.outputs.size())) {
    outputs.push_back(result.value());
    result.reset();
  }
  return outputs;
}

std::vector<RuntimeValue> Executor::run_on_gpu(std::span<const std::optional<RuntimeValue>> inputs,
                                               const OutputMemory* memory,
                                               std::optional<cuda::Stream> stream) {
  const cuda::Current current(gpu_->card());
  gpu_->begin_run(inputs, memory, stream);
  try {
    std::vector<RuntimeValue> outputs;
    try {
      outputs = run_steps(inputs);
    } catch (const Error& error) {
      // The host runs ahead of the card, where an earlier step may have met a bad index.
      if (is_the_models_own(error) && gpu_->queue().must_wait()) gpu_->wait();
      throw;
    }
    gpu_->end_run(outputs, placer_, buffers_.recycler());
    return outputs;
  } catch (const Interrupted& interrupted) {
    throw Error(interrupted.diagnostic());
  }
}

void Executor::free_excess() {
  buffers_.recycler().trim();
  if (++runs_ % kRunsBetweenReviews != 0) return;
  buffers_.free_excess();
  kernels_.free_excess();
  offloads_.free_excess();
}

void Executor::abandon_run() {
  if (gpu_) gpu_->abandon_run();
  kernels_.end_run();
  buffers_.release_all();
  passing_.reset();
  for (std::vector<HeapValue>& results : results_) results.clear();
}

void Executor::set_inputs(std::span<const std::optional<RuntimeValue>> inputs) {
  if (inputs.size() != plan_.inputs.size()) {
    throw Error(Kind::BadInput, fmt::format("the model takes {} inputs, not {}",
                                            plan_.inputs.size(), inputs.size()));
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const plan::Port& port = plan_.inputs[i];
    const bool defaulted = port.optional && !inputs[i];
    defaulted ? buffers_.read(port.default_value, passing_)
              : admit_input(port, inputs[i], passing_);
    if (passing_.is_on_device()) {
      const int card = gpu_ ? gpu_->card().number : kHostMemory;
      if (passing_.device() != card) throw misplaced_input(port, passing_.device(), card);
    }
    buffers_.set(plan_.regions.front().inputs[i], passing_);
  }
}

template <class T>
T Executor::read_scalar(const plan::Operand& operand) {
  buffers_.read(operand, passing_);
  const T element = only_element<T>(passing_);
  passing_.reset();
  return element;
}

std::span<HeapValue> Executor::results_of(plan::RegionId id, size_t count) {
  results_[id].resize(count);
  return results_[id];
}

std::span<HeapValue> Executor::run_region(plan::RegionId id, size_t result_count) {
  const plan::Region& region = plan_.regions[id];
  const Program::State::Region& prepared = program_.regions[id];
  const std::span<const plan::Step> steps = region.steps;
  for (size_t i = 0; i < steps.size(); ++i) {
    if (std::cmp_equal(i, region.arena_step)) buffers_.prepare_arena(id);
    run_step(steps[i], prepared.first_step + i);
  }
  ONNXC_CHECK(region.results.size() == result_count);
  const std::span<HeapValue> results = results_of(id, result_count);
  for (size_t i = 0; i < result_count; ++i) buffers_.read(region.results[i], results[i]);
  buffers_.release(prepared.locals);
  return results;
}

void Executor::run_step(const plan::Step& step, size_t number) {
  try {
    context_.check_interruption();
    for (const plan::BufferId id : step.allocates)
      buffers_.allocate(id, placer_.place(id, values_));
    observer_ == nullptr ? perform(step, number) : perform_observed(step, number);
    buffers_.release(step.releases);
  } catch (Error& error) {
    error.locate(Stage::Run, plan::source_of(plan_, step));
    throw;
  } catch (const Interrupted& interrupted) {
    Diagnostic diagnostic = interrupted.diagnostic();
    diagnostic.node = plan::source_of(plan_, step);
    throw Error(std::move(diagnostic));
  } catch (const std::bad_alloc&) {
    throw Error({.kind = Kind::OutOfMemory,
                 .message = "there is not enough memory",
                 .node = plan::source_of(plan_, step)});
  }
}

void Executor::perform(const plan::Step& step, size_t number) {
  std::visit(
      [&]<class Action>(const Action& action) {
        if constexpr (std::is_same_v<Action, plan::CallKernel>) {
          gpu_ ? gpu_->call(action, number, values_, buffers_)
               : kernels_.call(action, values_, buffers_, observer_);
        } else if constexpr (std::is_same_v<Action, plan::Evaluate>) {
          call(program_.functions[number], action.scalars, action.operands, action.results);
        } else if constexpr (std::is_same_v<Action, plan::CallLibrary>) {
          call(program_.functions[number], {}, action.operands, action.results);
        } else {
          perform(action);
        }
      },
      step.action);
}

void Executor::perform_observed(const plan::Step& step, size_t number) {
  observer_->step_began(step);
  const auto* launch = gpu_ ? std::get_if<plan::CallKernel>(&step.action) : nullptr;
  const bool is_skipped = launch != nullptr && values_[launch->tasks] <= 0;
  const bool is_clocked = launch != nullptr && !is_skipped;
  const auto began = StepObserver::Clock::now();
  if (is_clocked) gpu_->queue().start_clock();
  perform(step, number);
  if (is_clocked) gpu_->queue().stop_clock();
  if (is_clocked || std::holds_alternative<plan::Transfer>(step.action) ||
      (gpu_ && plan::runs_regions(step)))
    gpu_->wait();
  const std::chrono::duration<double> time = StepObserver::Clock::now() - began;
  const double seconds = is_clocked ? gpu_->queue().clocked_seconds() : time.count();
  observer_->step_ended({step, number, began, seconds, buffers_, values_, is_skipped});
}

void Executor::perform(const plan::Transfer& transfer) {
  passing_ = buffers_.heap_value(transfer.from);
  if (!plan_.buffers[transfer.to].on_device) {
    if (passing_.is_on_device())
      passing_.keep(gpu_->copy_to_host(passing_.value().tensor(), buffers_.recycler()));
  } else if (!passing_.is_on_device() || !is_aligned_for_gpu(passing_.data())) {
    passing_.keep(gpu_->copy_on_device(passing_.value().tensor()));
  }
  buffers_.set(transfer.to, passing_);
}

void Executor::perform(const plan::CheckGuard& guard) const {
  if (values_[guard.condition] >= 0) return;
  std::string message;
  for (size_t i = 0; i < guard.texts.size(); ++i) {
    message += guard.texts[i];
    if (i < guard.values.size()) message += std::to_string(values_[guard.values[i]]);
  }
  throw Error(guard.kind, std::move(message));
}

void Executor::perform(const plan::BindSymbol& bind) {
  int64_t value = 0;
  if (bind.axis == plan::kNone) {
    std::memcpy(&value, buffers_.address(bind.buffer), sizeof(value));
  } else {
    const HeapValue& tensor = buffers_.heap_value(bind.buffer);
    ONNXC_CHECK(tensor.is_tensor() && bind.axis < std::ssize(tensor.extents()));
    value = tensor.extents()[bind.axis];
  }
  values_.bind(bind.symbol, value);
}

void Executor::perform(const plan::WriteDims& write) {
  static_assert(std::endian::native == std::endian::little);
  const DType dtype = plan_.buffers[write.buffer].dtype;
  const size_t width = bit_width(dtype) / 8;
  std::byte* to = buffers_.address(write.buffer);
  for (const plan::ExpressionId id : write.elements) {
    const int64_t value = dtype == DType::Bool ? int64_t{values_[id] != 0} : values_[id];
    std::memcpy(to, &value, width);
    to += width;
  }
}

void Executor::call(const StepFunction& function, std::span<const plan::ExpressionId> scalars,
                    std::span<const plan::Operand> operands,
                    std::span<const plan::BufferId> results) {
  std::vector<RuntimeValue> inputs;
  inputs.reserve(scalars.size() + operands.size());
  for (const plan::ExpressionId id : scalars)
    inputs.emplace_back(Tensor::of_integers(DType::I64, {}, {values_[id]}));
  for (const plan::Operand& operand : operands) {
    buffers_.read(operand, passing_);
    inputs.push_back(passing_.value());
  }
  passing_.reset();
  std::vector<RuntimeValue> outputs = function(inputs, context_);
  ONNXC_CHECK(outputs.size() >= results.size());
  for (size_t i = 0; i < results.size(); ++i) buffers_.set(results[i], std::move(outputs[i]));
}

void Executor::perform(const plan::Branch& branch) {
  const bool taken = read_scalar<uint8_t>(branch.condition) != 0;
  const std::span<HeapValue> results =
      run_region(taken ? branch.then_region : branch.else_region, branch.results.size());
  for (size_t i = 0; i < results.size(); ++i) buffers_.set(branch.results[i], results[i]);
}

void Executor::perform(const plan::Loop& loop) {
  const size_t carried_count = loop.carried.size();
  const std::span<const plan::BufferId> stack_ids = std::span(loop.results).subspan(carried_count);
  const std::span<const plan::BufferId> body_inputs = plan_.regions[loop.body].inputs;
  ONNXC_CHECK(body_inputs.size() == 1 + carried_count);
  const auto max_iterations = read_scalar<int64_t>(loop.max_iterations);

  // Each iteration leaves its results here, and the first takes its inputs from here too.
  const std::span<HeapValue> state = results_of(loop.body, 1 + loop.results.size());
  HeapValue& condition = state.front();
  const std::span<HeapValue> carried = state.subspan(1, carried_count);
  const std::span<HeapValue> stacked = state.subspan(1 + carried_count);
  buffers_.read(loop.condition, condition);
  for (size_t i = 0; i < carried_count; ++i) buffers_.read(loop.carried[i], carried[i]);
  std::vector<Stacker> stacks(stack_ids.size(),
                              Stacker(buffers_.recycler(), gpu_.get(), max_iterations));
  for (int64_t iteration = 0; iteration < max_iterations && only_element<uint8_t>(condition) != 0;
       ++iteration) {
    context_.check_interruption();  // The body may have no steps.
    buffers_.set_scalar(body_inputs.front(), iteration);
    for (size_t i = 0; i < carried_count; ++i) buffers_.set(body_inputs[1 + i], carried[i]);
    run_region(loop.body, state.size());
    for (size_t i = 0; i < stacks.size(); ++i) {
      if (stack_ids[i] != plan::kNone) stacks[i].append(stacked[i]);
      stacked[i].reset();
    }
  }

  condition.reset();
  for (size_t i = 0; i < carried_count; ++i) buffers_.set(loop.results[i], carried[i]);
  for (size_t i = 0; i < stacks.size(); ++i) {
    if (stack_ids[i] == plan::kNone) continue;
    const plan::Loop::Stack& type = loop.stacks[i];
    Tensor stack = stacks[i].empty() ? Tensor::zeros(type.dtype, values_.extents(type.empty_shape))
                                     : stacks[i].finish();
    if (plan_.buffers[stack_ids[i]].on_device && !stack.is_on_device())  // It has no elements.
      stack = gpu_->copy_on_device(stack);
    buffers_.set(stack_ids[i], std::move(stack));
  }
}

}  // namespace onnxc::runtime
