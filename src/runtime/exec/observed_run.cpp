#include "runtime/exec/observed_run.h"

#include <map>
#include <utility>

#include "base/tensor/rows.h"
#include "runtime/exec/executor.h"
#include "runtime/format/steps.h"

namespace onnxc::runtime {
namespace {

Tensor copy_out(const plan::ValuePlace& place, const Buffers& buffers,
                const ExpressionValues& values) {
  const Extents shape = values.extents(place.shape);
  Tensor copy = Tensor::uninitialized(place.dtype, shape);
  if (copy.size() == 0) return copy;
  const Extents strides = values.extents(place.strides);
  int64_t reach = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) reach += (shape[axis] - 1) * strides[axis];
  const Tensor memory =
      Tensor::borrow(place.dtype, {reach},
                     buffers.address(place.address.buffer) + values[place.address.byte_offset], {});
  const int64_t row = shape.empty() ? 1 : shape.back();
  for (int64_t first = 0; first < copy.size(); first += row) {
    int64_t from = 0;
    int64_t rest = first;
    for (size_t axis = shape.size(); axis-- > 0; rest /= shape[axis])
      from += rest % shape[axis] * strides[axis];
    copy_elements(copy, first, memory, from, row, shape.empty() ? 1 : strides.back());
  }
  return copy;
}

}  // namespace

std::vector<RuntimeValue> run_observed(const std::shared_ptr<const Program>& program,
                                       std::shared_ptr<ThreadPool> pool,
                                       std::span<const std::optional<RuntimeValue>> inputs,
                                       std::span<const plan::ValuePlace> places,
                                       const ObserveStep& observe) {
  std::map<const plan::Step*, std::vector<const plan::ValuePlace*>> places_of;
  for (const plan::ValuePlace& place : places)
    places_of[&program->plan().regions.at(place.region).steps.at(place.step)].push_back(&place);

  Executor executor(program, std::move(pool));
  executor.observe([&](const plan::Step& step, double seconds, const Buffers& buffers,
                       const ExpressionValues& values) {
    std::vector<StepResult> results;
    for (const plan::ValuePlace* place : places_of[&step])
      results.push_back({place->value, copy_out(*place, buffers, values)});
    for (const plan::BufferId id : plan::results_of(step))
      if (id != plan::kNone) results.push_back({.value = buffers.held(id).value()});
    observe(step, seconds, results);
  });
  return executor.run(inputs, nullptr);
}

}  // namespace onnxc::runtime
