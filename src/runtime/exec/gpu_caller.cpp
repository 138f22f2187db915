#include "runtime/exec/gpu_caller.h"

#include <algorithm>
#include <bit>
#include <mutex>
#include <utility>

#include "runtime/exec/buffers.h"
#include "runtime/exec/kernel_errors.h"
#include "runtime/exec/ports.h"
#include "runtime/format/steps.h"

namespace onnxc::runtime {
namespace {

std::shared_ptr<const cuda::ResidentProgram> resident_on(const Program& program, int number) {
  const cuda::Card& card = cuda::Card::get(number);
  const Program::State& state = program.state();
  const std::lock_guard lock(state.cards.mutex);
  std::shared_ptr<const cuda::ResidentProgram>& resident = state.cards.programs[number];
  if (resident) return resident;
  std::vector<cuda::HostWeight> weights(state.plan.buffers.size());
  for (plan::BufferId id = 0; id < std::ssize(weights); ++id) {
    const plan::Buffer& buffer = state.plan.buffers[id];
    if (buffer.place == plan::Buffer::Place::Weights && buffer.on_device)
      weights[id] = {state.own_weights_of(id), std::ssize(program.weights_of(id))};
  }
  resident = std::make_shared<const cuda::ResidentProgram>(
      cuda::load_onto(card, state.plan, state.code, weights));
  return resident;
}

bool is_plain_tensor(const RuntimeValue& value) {
  return value.is_tensor() && value.tensor().dtype() != DType::String;
}

}  // namespace

GpuCaller::GpuCaller(const Program& program, int card) : program_(program.state()) {
  try {
    resident_ = resident_on(program, card);
    const cuda::Current current(cuda::Card::get(card));
    queue_ = std::make_unique<cuda::Queue>(cuda::Card::get(card));
  } catch (Error& error) {
    error.locate(Stage::Load);
    throw;
  }
}

void GpuCaller::begin_run(std::span<const std::optional<RuntimeValue>> inputs,
                          const OutputMemory* memory, std::optional<cuda::Stream> stream) {
  stream_ = stream;
  inputs_.clear();
  for (const std::optional<RuntimeValue>& input : inputs) {
    if (input && input->is_tensor() && input->tensor().device() == card().number)
      inputs_.push_back(input->tensor().bytes());
  }
  bool uses_callers_memory = !inputs_.empty();
  for (size_t i = 0; memory != nullptr && i < program_.plan.outputs.size(); ++i)
    uses_callers_memory |= memory->is_on_gpu(i);
  queue_->begin(stream.value_or(cuda::Stream::Default), uses_callers_memory);
  for (const void* input : inputs_) await_earlier_runs(input);
}

void GpuCaller::end_run(std::span<RuntimeValue> outputs, OutputPlacer& placer, Recycler& recycler) {
  // The caller's memory for one output may hold another, as an input that is passed on does. So
  // nothing is written there until each output is in its place, in our memory, or on its way home.
  std::vector<std::byte*> places(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!is_plain_tensor(outputs[i])) {
      take_ownership(outputs[i]);
      continue;
    }
    const Tensor& tensor = outputs[i].tensor();
    places[i] = placer.memory_for(i, tensor);
    const bool is_placed = places[i] != nullptr && places[i] == tensor.bytes();
    if (is_placed) {
      places[i] = nullptr;
    } else if (!tensor.is_on_device()) {
      take_ownership(outputs[i]);
    } else if (placer.is_on_gpu(i) && !tensor.is_sole_owner()) {
      outputs[i] = copy_on_device(tensor);
    }
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].is_tensor() && outputs[i].tensor().is_on_device() && !placer.is_on_gpu(i))
      outputs[i] = begin_download(outputs[i].tensor(), std::exchange(places[i], nullptr), recycler);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!is_plain_tensor(outputs[i])) continue;
    const Tensor& tensor = outputs[i].tensor();
    if (places[i] != nullptr) {
      if (placer.is_on_gpu(i)) await_earlier_runs(places[i]);
      placer.is_on_gpu(i) ? write(places[i], tensor)
                          : void(std::copy_n(tensor.bytes(), tensor.byte_size(), places[i]));
      outputs[i] = Tensor::on_device(tensor.dtype(), tensor.extents(), places[i], nullptr,
                                     placer.is_on_gpu(i) ? card().number : kHostMemory);
    } else if (placer.is_on_gpu(i) && !tensor.is_on_device()) {
      outputs[i] = copy_on_device(tensor);
    }
  }

  std::shared_ptr<cuda::api::Event> done;
  if (stream_ && !queue_->must_wait()) {
    done = queue_->hand_over(*stream_);
    for (const void* input : inputs_) cuda::note_use(input, *stream_, done);
  } else {
    wait();
  }
  for (const RuntimeValue& output : outputs) {
    if (output.is_tensor() && output.tensor().is_on_device())
      cuda::note_use(output.tensor().bytes(), stream_.value_or(cuda::Stream::Default), done);
  }
  queue_->end();
}

void GpuCaller::call(const plan::CallKernel& call, size_t step, const ExpressionValues& values,
                     const Buffers& buffers) {
  if (values[call.tasks] <= 0) return;
  check_operations(values[call.operations]);
  arguments_.clear();
  for (const plan::Address& address : call.buffers) {
    arguments_.push_back(std::bit_cast<int64_t>(buffers.address(address.buffer)) +
                         values[address.byte_offset]);
  }
  for (const plan::ExpressionId id : call.parameters) arguments_.push_back(values[id]);
  queue_->launch({resident_->kernels[call.kernel], values[call.tasks], arguments_,
                  static_cast<int64_t>(step), values[call.operations], !call.index_checks.empty()});
}

void GpuCaller::wait() {
  if (const std::optional<GpuTrap> trap = queue_->wait()) report(*trap);
}

void GpuCaller::report(const GpuTrap& trap) const {
  const auto number = static_cast<size_t>(trap.check >> 32);
  size_t region = program_.regions.size() - 1;
  while (program_.regions[region].first_step > number) --region;
  const plan::Step& step =
      program_.plan.regions[region].steps.at(number - program_.regions[region].first_step);
  Error error = index_error(program_.plan, std::get<plan::CallKernel>(step.action),
                            static_cast<int32_t>(trap.check), trap.index, trap.extent);
  error.locate(Stage::Run, plan::source_of(program_.plan, step));
  throw Error(error.diagnostics());
}

Tensor GpuCaller::allocate(DType dtype, Extents extents) {
  const cuda::Memory memory = queue_->memory().allocate(byte_size(dtype, element_count(extents)));
  return Tensor::on_device(dtype, std::move(extents), memory.get(), memory, card().number);
}

void GpuCaller::write(std::byte* to, const Tensor& from) {
  from.is_on_device() ? queue_->copy(to, from.bytes(), from.byte_size())
                      : queue_->upload(to, from.bytes(), from.byte_size());
}

Tensor GpuCaller::copy_on_device(const Tensor& tensor) {
  ONNXC_CHECK(tensor.dtype() != DType::String);
  Tensor copy = allocate(tensor.dtype(), tensor.extents());
  write(copy.mutable_bytes(), tensor);
  return copy;
}

Tensor GpuCaller::copy_to_host(const Tensor& tensor, Recycler& recycler) {
  Tensor copy = begin_download(tensor, nullptr, recycler);
  if (copy.size() != 0) wait();
  return copy;
}

Tensor GpuCaller::begin_download(const Tensor& tensor, std::byte* memory, Recycler& recycler) {
  Tensor copy = memory == nullptr
                    ? recycler.allocate(tensor.dtype(), tensor.size()).reshaped(tensor.extents())
                    : Tensor::borrow(tensor.dtype(), tensor.extents(), memory, nullptr);
  queue_->download(copy.mutable_bytes(), tensor.bytes(), tensor.byte_size());
  return copy;
}

}  // namespace onnxc::runtime
