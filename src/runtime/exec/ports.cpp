#include "runtime/exec/ports.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <string>
#include <utility>

#include "base/support/checked.h"
#include "runtime/format/gpu_abi.h"

namespace onnxc::runtime {
namespace {

// Each of these says how a value differs from the port's type, or gives an empty text.
std::string tensor_mismatch(const plan::Port& port, const Tensor& tensor) {
  if (tensor.dtype() != port.dtype) {
    return fmt::format("the element type is {}, not {}", name_of(tensor.dtype()),
                       name_of(port.dtype));
  }
  if (!port.ranked) return {};
  const Extents& extents = tensor.extents();
  if (extents.size() != port.extents.size())
    return fmt::format("the rank is {}, not {}", extents.size(), port.extents.size());
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    if (port.extents[axis] != plan::kNone && port.extents[axis] != extents[axis])
      return fmt::format("dimension {} is {}, not {}", axis, extents[axis], port.extents[axis]);
  }
  return {};
}

std::string map_mismatch(const plan::Port& port, const RuntimeValue& map) {
  if (map.items()[0].tensor().is_on_device() || map.items()[1].tensor().is_on_device())
    return "it is on a GPU, where no map can be";
  const DType key = map.items()[0].tensor().dtype();
  const DType value = map.items()[1].tensor().dtype();
  if (key == port.key && value == port.dtype) return {};
  return fmt::format("it maps {} to {}, not {} to {}", name_of(key), name_of(value),
                     name_of(port.key), name_of(port.dtype));
}

std::string_view noun_for(Container container) {
  switch (container) {
    case Container::Sequence:
      return "a sequence";
    case Container::Optional:
      return "an optional";
    case Container::Map:
      return "a map";
  }
  ONNXC_UNREACHABLE();
}

std::string mismatch(const plan::Port& port, std::span<const Container> containers,
                     const RuntimeValue& value) {
  if (containers.empty())
    return value.is_tensor() ? tensor_mismatch(port, value.tensor()) : "it is not a tensor";
  if (!value.is(containers.front()))
    return fmt::format("it is not {}", noun_for(containers.front()));
  if (containers.front() == Container::Map) return map_mismatch(port, value);
  for (size_t i = 0; i < value.items().size(); ++i) {
    const RuntimeValue& item = value.items()[i];
    const std::string cause = item.is_tensor() && item.tensor().is_on_device()
                                  ? "it is on a GPU, where no container can hold it"
                                  : mismatch(port, containers.subspan(1), item);
    if (!cause.empty()) return fmt::format("in item {}, {}", i, cause);
  }
  return {};
}

void check(const plan::Port& port, const RuntimeValue& value) {
  const std::string cause = mismatch(port, port.containers, value);
  if (cause.empty()) return;
  throw Error({.kind = Kind::BadInput,
               .message = fmt::format("input '{}' does not fit the model: {}", port.name, cause),
               .found = describe(value),
               .expected = port.declared});
}

bool borrows(const RuntimeValue& value) {
  if (value.is_tensor()) return !value.tensor().has_owner();
  return std::any_of(value.items().begin(), value.items().end(), borrows);
}

bool overlaps(const RuntimeValue& value, std::span<const std::byte> memory) {
  if (!value.is_tensor()) {
    return std::any_of(value.items().begin(), value.items().end(),
                       [&](const RuntimeValue& item) { return overlaps(item, memory); });
  }
  const Tensor& tensor = value.tensor();
  const std::less<> before;
  return before(tensor.bytes(), memory.data() + memory.size()) &&
         before(memory.data(), tensor.bytes() + tensor.byte_size());
}

// What stands in for `given`; none if it will do as it is.
std::optional<RuntimeValue> adapt(const plan::Port& port,
                                  const std::optional<RuntimeValue>& given) {
  const bool optional = !port.containers.empty() && port.containers.front() == Container::Optional;
  if (!given) {
    if (optional) return RuntimeValue::none();
    throw Error({.kind = Kind::BadInput,
                 .message = fmt::format("input '{}' is missing", port.name),
                 .expected = port.declared});
  }
  if (optional && !given->is(Container::Optional)) return RuntimeValue::some(*given);
  // A MapProto with no values cannot say of what type they are.
  if (given->is(Container::Map) && given->items()[1].tensor().size() == 0)
    return RuntimeValue::map(given->items()[0].tensor(), Tensor::zeros(port.dtype, {0}));
  return std::nullopt;
}

}  // namespace

void admit_input(const plan::Port& port, const std::optional<RuntimeValue>& given,
                 HeapValue& admitted) {
  std::optional<RuntimeValue> adapted = adapt(port, given);
  check(port, adapted ? *adapted : *given);
  adapted ? admitted.keep(std::move(*adapted)) : admitted.borrow(*given);
}

void check_input(const plan::Port& port, const std::optional<RuntimeValue>& given) {
  const std::optional<RuntimeValue> adapted = adapt(port, given);
  check(port, adapted ? *adapted : *given);
}

Error unusable_input(const plan::Port& port, const Error& cause) {
  const Diagnostic& first = cause.diagnostics().front();
  return Error({.kind = Kind::BadInput,
                .message = fmt::format("input '{}' cannot be used: {}", port.name, first.message),
                .found = first.found,
                .expected = port.declared,
                .advice = first.advice,
                .stage = Stage::Run});
}

Error misplaced_input(const plan::Port& port, int device, int card) {
  return Error({.kind = Kind::BadInput,
                .message = fmt::format(
                    "input '{}' is on GPU {}, and the session runs on {}", port.name, device,
                    card == kHostMemory ? "the CPU" : fmt::format("GPU {}", card)),
                .advice = "Copy it to the host, or make the session for that GPU."});
}

void take_ownership(RuntimeValue& output) {
  if (!borrows(output)) return;
  if (output.is_tensor()) {
    output = output.tensor().copy();
    return;
  }
  std::vector<RuntimeValue> items(output.items().begin(), output.items().end());
  for (RuntimeValue& item : items) take_ownership(item);
  if (output.is(Container::Map)) {
    output = RuntimeValue::map(items[0].tensor(), items[1].tensor());
  } else if (output.is(Container::Optional)) {
    output = RuntimeValue::some(items[0]);
  } else {
    output = RuntimeValue::sequence(std::move(items));
  }
}

OutputPlacer::OutputPlacer(const Program::State& program)
    : plan_(program.plan), output_of_(plan_.buffers.size(), plan::kNone) {
  const std::vector<plan::Operand>& results = plan_.regions.front().results;
  for (size_t output = 0; output < results.size(); ++output) {
    const plan::Operand& result = results[output];
    const plan::Buffer& buffer = plan_.buffers[result.buffer];
    if (!result.reshaped || buffer.elements == plan::kNone || buffer.dtype == DType::String ||
        bit_width(buffer.dtype) < 8)
      continue;
    const auto is_known_by_then = [&](plan::ExpressionId extent) {
      return program.schedule.newest_symbol(extent) <=
             program.schedule.newest_symbol(buffer.elements);
    };
    if (std::all_of(result.shape.begin(), result.shape.end(), is_known_by_then))
      output_of_[result.buffer] = static_cast<int32_t>(output);
  }
}

void OutputPlacer::begin(OutputMemory* memory,
                         std::span<const std::optional<RuntimeValue>> inputs) {
  memory_ = memory;
  inputs_ = inputs;
  if (memory == nullptr) return;
  answers_.assign(plan_.outputs.size(), std::nullopt);
  for (size_t i = 0; !plan_.is_for_gpu && i < plan_.outputs.size(); ++i) {
    if (!memory->is_on_gpu(i)) continue;
    throw Error(
        {.kind = Kind::BadInput,
         .message = fmt::format("output '{}' cannot be on a GPU: the session runs on the CPU",
                                plan_.outputs[i].name),
         .advice = "Take it on the host, or make the session for a GPU."});
  }
}

std::byte* OutputPlacer::memory_for(size_t output, const Tensor& tensor) {
  if (memory_ == nullptr) return nullptr;
  if (!answers_[output])
    answers_[output] = memory_->for_output(output, tensor.dtype(), tensor.extents());
  return *answers_[output];
}

std::byte* OutputPlacer::ask_early(plan::BufferId id, const ExpressionValues& values) {
  const int32_t output = output_of_[id];
  const plan::Buffer& buffer = plan_.buffers[id];
  if (plan_.is_for_gpu && buffer.on_device != is_on_gpu(output)) return nullptr;
  extents_.clear();
  int64_t elements = 1;
  for (const plan::ExpressionId extent : plan_.regions.front().results[output].shape)
    elements = saturating_multiply(elements, extents_.emplace_back(values[extent]));
  // A shape that a guard is yet to refuse is not for the caller to see.
  if (elements != values[buffer.elements] ||
      std::any_of(extents_.begin(), extents_.end(), [](int64_t extent) { return extent < 0; }))
    return nullptr;

  const auto bytes = static_cast<size_t>(byte_size(buffer.dtype, elements));
  std::byte* data = *(answers_[output] = memory_->for_output(output, buffer.dtype, extents_));
  const int64_t alignment = buffer.on_device ? kGpuAlignment : bit_width(buffer.dtype) / 8;
  if (data == nullptr || reinterpret_cast<uintptr_t>(data) % alignment != 0) return nullptr;
  const auto is_in_the_way = [&](const std::optional<RuntimeValue>& input) {
    return input && overlaps(*input, {data, bytes});
  };
  return std::any_of(inputs_.begin(), inputs_.end(), is_in_the_way) ? nullptr : data;
}

void OutputPlacer::finish(std::span<RuntimeValue> outputs) {
  if (memory_ == nullptr) {
    std::for_each(outputs.begin(), outputs.end(), take_ownership);
    return;
  }
  // Nothing is written until no output can be spoilt by it.
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].is_tensor() && outputs[i].tensor().dtype() != DType::String) {
      const Tensor& tensor = outputs[i].tensor();
      const std::byte* data = memory_for(i, tensor);
      if (data != nullptr && data == tensor.bytes()) continue;
    }
    take_ownership(outputs[i]);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    std::byte* data = answers_[i].value_or(nullptr);
    if (data == nullptr || data == outputs[i].tensor().bytes()) continue;
    const Tensor& tensor = outputs[i].tensor();
    std::copy_n(tensor.bytes(), tensor.byte_size(), data);
    outputs[i] = Tensor::borrow(tensor.dtype(), tensor.extents(), data, nullptr);
  }
}

}  // namespace onnxc::runtime
