#include "runtime/exec/output_placer.h"

#include <algorithm>
#include <functional>

#include "base/support/checked.h"
#include "runtime/exec/ports.h"

namespace onnxc::runtime {
namespace {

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

}  // namespace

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
  if (memory != nullptr) answers_.assign(plan_.outputs.size(), std::nullopt);
}

std::byte* OutputPlacer::ask_early(plan::BufferId id, const ExpressionValues& values) {
  const int32_t output = output_of_[id];
  const plan::Buffer& buffer = plan_.buffers[id];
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
  if (data == nullptr || reinterpret_cast<uintptr_t>(data) % (bit_width(buffer.dtype) / 8) != 0)
    return nullptr;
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
      if (!answers_[i]) answers_[i] = memory_->for_output(i, tensor.dtype(), tensor.extents());
      if (*answers_[i] != nullptr && *answers_[i] == tensor.bytes()) continue;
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
