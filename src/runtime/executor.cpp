#include "runtime/executor.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstring>
#include <new>
#include <type_traits>
#include <utility>

#include "program/steps.h"
#include "runtime/ports.h"
#include "tensor/stack.h"

namespace onnxc {
namespace {

template <class T>
T only_element(const Datum& datum) {
  const Tensor& tensor = datum.tensor();
  ONNXC_CHECK(tensor.byte_size() == sizeof(T));
  return tensor.elements<T>().front();
}

bool is_true(const Datum& condition) { return only_element<uint8_t>(condition) != 0; }

Tensor i64_scalar(int64_t value) {
  Tensor scalar = Tensor::uninitialized(DType::I64, {});
  scalar.mutable_elements<int64_t>().front() = value;
  return scalar;
}

}  // namespace

Executor::Executor(std::shared_ptr<const Program> program, std::shared_ptr<ThreadPool> pool)
    : owner_(std::move(program)),
      program_(owner_->state()),
      plan_(program_.plan),
      values_(program_.schedule),
      buffers_(program_, values_),
      kernels_(program_, std::move(pool)) {}

std::vector<Datum> Executor::run(std::span<const std::optional<Datum>> inputs) {
  try {
    hold_inputs(inputs);
    std::vector<Datum> outputs = run_region(0, plan_.outputs.size());
    for (Datum& output : outputs) take_ownership(output);
    buffers_.free_idle_memory();
    return outputs;
  } catch (Error& error) {
    buffers_.release_all();
    error.locate(Stage::Run);
    throw;
  } catch (...) {
    buffers_.release_all();
    throw;
  }
}

void Executor::start_profile() { profile_.assign(program_.evaluated.size(), {}); }

std::vector<StepProfile> Executor::stop_profile() {
  std::vector<StepProfile> profile = std::exchange(profile_, {});
  std::erase_if(profile, [](const StepProfile& step) { return step.calls == 0; });
  return profile;
}

void Executor::hold_inputs(std::span<const std::optional<Datum>> inputs) {
  if (inputs.size() != plan_.inputs.size()) {
    throw Error(Kind::BadInput, fmt::format("the model takes {} inputs, not {}",
                                            plan_.inputs.size(), inputs.size()));
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const plan::Port& port = plan_.inputs[i];
    const bool defaulted = port.optional && !inputs[i];
    buffers_.hold(plan_.regions.front().inputs[i],
                  defaulted ? buffers_.read(port.fallback) : admit_input(port, inputs[i]));
  }
}

void Executor::hold_results(std::span<const plan::BufferId> ids, std::span<Datum> results) {
  ONNXC_CHECK(ids.size() == results.size());
  for (size_t i = 0; i < ids.size(); ++i) buffers_.hold(ids[i], std::move(results[i]));
}

std::vector<Datum> Executor::run_region(plan::RegionId id, size_t result_count) {
  const plan::Region& region = plan_.regions[id];
  const Program::State::Region& prepared = program_.regions[id];
  const std::span<const plan::Step> steps = region.steps;
  for (size_t i = 0; i < steps.size(); ++i) {
    if (std::cmp_equal(i, region.arena_step)) buffers_.prepare_arena(id);
    run_step(steps[i], prepared.first_step + i);
  }
  ONNXC_CHECK(region.results.size() == result_count);
  std::vector<Datum> results;
  results.reserve(result_count);
  for (const plan::Operand& result : region.results) results.push_back(buffers_.read(result));
  buffers_.release(prepared.locals);
  return results;
}

void Executor::run_step(const plan::Step& step, size_t number) {
  try {
    for (const plan::BufferId id : step.allocates) buffers_.allocate(id);
    if (profile_.empty() || plan::runs_regions(step)) {
      perform(step, number);
    } else {
      perform_timed(step, number);
    }
    buffers_.release(step.releases);
  } catch (Error& error) {
    error.locate(Stage::Run, plan::source_of(plan_, step));
    throw;
  } catch (const std::bad_alloc&) {
    throw Error({.kind = Kind::OutOfMemory,
                 .message = "there is not enough memory",
                 .node = plan::source_of(plan_, step)});
  }
}

void Executor::perform(const plan::Step& step, size_t number) {
  std::visit(
      [&]<class Action>(const Action& action) {
        if constexpr (std::is_same_v<Action, plan::Evaluate>) {
          perform(action, program_.evaluated[number]);
        } else {
          perform(action);
        }
      },
      step.action);
}

void Executor::perform_timed(const plan::Step& step, size_t number) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  perform(step, number);
  const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
  StepProfile& entry = profile_[number];
  entry.step = &step;
  entry.fastest_call_seconds =
      entry.calls == 0 ? seconds : std::min(entry.fastest_call_seconds, seconds);
  entry.calls += 1;
  entry.seconds += seconds;
  if (const auto* call = std::get_if<plan::CallKernel>(&step.action)) {
    entry.operations += static_cast<double>(values_[call->operations]);
    entry.bytes_moved += static_cast<double>(values_[call->bytes_moved]);
  }
}

void Executor::perform(const plan::CheckGuard& guard) const {
  if (values_[guard.slack] >= 0) return;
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
    const Tensor& tensor = buffers_.held(bind.buffer).tensor();
    ONNXC_CHECK(bind.axis < tensor.rank());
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

void Executor::perform(const plan::Evaluate& evaluate, const EvaluatedStep& function) {
  std::vector<Datum> inputs;
  inputs.reserve(evaluate.scalars.size() + evaluate.operands.size());
  for (const plan::ExpressionId id : evaluate.scalars) inputs.emplace_back(i64_scalar(values_[id]));
  for (const plan::Operand& operand : evaluate.operands) inputs.push_back(buffers_.read(operand));
  std::vector<Datum> results = function(inputs);
  hold_results(evaluate.results, results);
}

void Executor::perform(const plan::Branch& branch) {
  const bool taken = is_true(buffers_.read(branch.condition));
  std::vector<Datum> results =
      run_region(taken ? branch.then_region : branch.else_region, branch.results.size());
  hold_results(branch.results, results);
}

void Executor::perform(const plan::Repeat& repeat) {
  const size_t carried_count = repeat.carried.size();
  const std::span<const plan::BufferId> stack_ids =
      std::span(repeat.results).subspan(carried_count);
  const std::span<const plan::BufferId> body_inputs = plan_.regions[repeat.body].inputs;
  const auto trip_limit = only_element<int64_t>(buffers_.read(repeat.trip_limit));

  std::vector<Datum> state = {buffers_.read(repeat.go_on)};  // Laid out as the body's results.
  for (const plan::Operand& carried : repeat.carried) state.push_back(buffers_.read(carried));
  std::vector<std::vector<Tensor>> stacks(stack_ids.size());
  for (int64_t trip = 0; trip < trip_limit && is_true(state.front()); ++trip) {
    state.front() = i64_scalar(trip);
    hold_results(body_inputs, std::span(state).first(1 + carried_count));
    state = run_region(repeat.body, 1 + repeat.results.size());
    for (size_t i = 0; i < stacks.size(); ++i)
      if (stack_ids[i] != plan::kNone) stacks[i].push_back(state[1 + carried_count + i].tensor());
  }

  for (size_t i = 0; i < carried_count; ++i)
    buffers_.hold(repeat.results[i], std::move(state[1 + i]));
  for (size_t i = 0; i < stacks.size(); ++i) {
    if (stack_ids[i] == plan::kNone) continue;
    const plan::Repeat::Stack& type = repeat.stacks[i];
    buffers_.hold(stack_ids[i], stacks[i].empty()
                                    ? Tensor::zeros(type.dtype, values_.extents(type.empty_shape))
                                    : stack(stacks[i]));
  }
}

}  // namespace onnxc
