#include "runtime/exec/observer.h"

#include <algorithm>
#include <utility>

#include "base/tensor/rows.h"
#include "runtime/cuda/device.h"
#include "runtime/exec/buffers.h"
#include "runtime/format/steps.h"

namespace onnxc::runtime {
namespace {

Tensor copy_out(const ValuePlace& place, const Buffers& buffers, const ExpressionValues& values) {
  const Extents shape = values.extents(place.shape);
  Tensor copy = Tensor::uninitialized(place.dtype, shape);
  if (copy.size() == 0) return copy;
  const Extents strides = values.extents(place.strides);
  int64_t reach = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) reach += (shape[axis] - 1) * strides[axis];
  const Tensor memory = cuda::to_host(
      Tensor::on_device(place.dtype, {reach},
                        buffers.address(place.address.buffer) + values[place.address.byte_offset],
                        {}, buffers.device_of(place.address.buffer)));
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

void Profiler::step_ended(const Ended& ended) {
  if (plan::runs_regions(ended.step) || ended.is_skipped) return;
  if (ended.number >= steps_.size()) steps_.resize(ended.number + 1);
  StepProfile& entry = steps_[ended.number];
  if (entry.calls == 0) entry = {.step = &ended.step, .fastest_call_seconds = ended.seconds};
  entry.fastest_call_seconds = std::min(entry.fastest_call_seconds, ended.seconds);
  entry.calls += 1;
  entry.seconds += ended.seconds;
  if (const auto* call = std::get_if<plan::CallKernel>(&ended.step.action)) {
    entry.operations += static_cast<double>(ended.values[call->operations]);
    entry.bytes_moved += static_cast<double>(ended.values[call->bytes_moved]);
  } else if (const auto* offload = std::get_if<plan::Offload>(&ended.step.action)) {
    entry.operations += static_cast<double>(ended.values[offload->operations]);
  }
}

std::vector<StepProfile> Profiler::steps() const {
  std::vector<StepProfile> steps = steps_;
  std::erase_if(steps, [](const StepProfile& step) { return step.calls == 0; });
  return steps;
}

double Timeline::seconds_at(Clock::time_point time) const {
  return std::chrono::duration<double>(time - start_).count();
}

void Timeline::add(const TraceEvent& event) {
  constexpr size_t kMaxEvents = 100'000;  // A loop may make any number.
  std::vector<TraceEvent>& events = track(event.thread).events;
  if (events.size() < kMaxEvents) events.push_back(event);
}

void Timeline::step_ended(const Ended& ended) {
  const double began = seconds_at(ended.began);
  add({&ended.step, TraceEvent::kWholeStep, began, began + ended.seconds});
}

void Timeline::tasks_ended(int thread) {
  add({current_, thread, track(thread).began, seconds_at(Clock::now())});
}

std::vector<TraceEvent> Timeline::events() const {
  std::vector<TraceEvent> all;
  for (const Track& track : tracks_)
    all.insert(all.end(), track.events.begin(), track.events.end());
  return all;
}

ResultObserver::ResultObserver(const plan::Plan& plan, std::span<const ValuePlace> places,
                               Show show)
    : show_(std::move(show)) {
  for (const ValuePlace& place : places)
    places_[&plan.regions.at(place.region).steps.at(place.step)].push_back(place);
}

void ResultObserver::step_ended(const Ended& ended) {
  std::vector<StepResult> results;
  for (const ValuePlace& place : places_[&ended.step])
    results.push_back({place.value, copy_out(place, ended.buffers, ended.values)});
  for (const plan::BufferId id : plan::results_of(ended.step)) {
    if (id == plan::kNone || std::holds_alternative<plan::Transfer>(ended.step.action)) continue;
    const RuntimeValue value = ended.buffers.heap_value(id).value();
    results.push_back({.value = value.is_tensor() ? cuda::to_host(value.tensor()) : value});
  }
  show_(ended.step, ended.seconds, results);
}

}  // namespace onnxc::runtime
