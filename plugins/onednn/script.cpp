#include "onednn/script.h"

#include <algorithm>
#include <map>
#include <utility>

namespace onnxc::onednn {
namespace {

using Place = Script::Buffer::Place;

Tensor part_of(const Tensor& tensor, const Dims& starts, const Dims& dims) {
  const Dims strides = tensor.layout.get_strides();
  const auto type = tensor.layout.get_data_type();
  int64_t offset = 0;
  for (size_t axis = 0; axis < dims.size(); ++axis) offset += starts[axis] * strides[axis];
  const auto bytes = static_cast<int64_t>(dnnl::memory::data_type_size(type));
  return {tensor.buffer, Layout(dims, type, strides), tensor.byte_offset + (offset * bytes)};
}

constexpr int64_t kAlignment = 64;
constexpr int64_t kUnplaced = -1;

}  // namespace

bool is_reference_code(const dnnl::primitive_desc_base& primitive) {
  return std::string_view(primitive.impl_info_str()).find("ref") != std::string_view::npos;
}

Tensor ScriptWriter::add_buffer(Script::Buffer buffer) {
  script_.buffers.push_back(std::move(buffer));
  return {static_cast<int>(script_.buffers.size()) - 1, script_.buffers.back().layout};
}

Tensor ScriptWriter::scratch(const Layout& layout) { return add_buffer({.layout = layout}); }

Tensor ScriptWriter::tensor_of(int32_t value) {
  std::optional<Tensor>& tensor = tensors_[value];
  if (!tensor) tensor = add_buffer({Place::Value, value, layout_in_memory(values_[value])});
  return *tensor;
}

Tensor ScriptWriter::room_for(int32_t value, const Layout& layout) {
  const bool fits = values_[value].strides != nullptr && layout_in_memory(values_[value]) == layout;
  return fits ? add_buffer({Place::Value, value, layout}) : scratch(layout);
}

void ScriptWriter::define(int32_t value, const Tensor& tensor) {
  tensors_[value] = tensor;
  if (values_[value].strides == nullptr || script_.buffers[tensor.buffer].value == value ||
      element_count(dims_of(values_[value])) == 0)
    return;
  const Tensor own = add_buffer({Place::Value, value, layout_in_memory(values_[value])});
  add_copy(tensor, own);
  conversions_.emplace(tensor.buffer, own);
}

Tensor ScriptWriter::converted(const Tensor& tensor, const Layout& layout) {
  if (tensor.layout == layout) return tensor;
  for (auto [made, end] = conversions_.equal_range(tensor.buffer); made != end; ++made)
    if (made->second.layout == layout) return made->second;
  const Script::Buffer& source = script_.buffers[tensor.buffer];
  const bool is_constant = source.place == Place::Value && is(values_[source.value], "constant");
  const Tensor result = is_constant
                            ? add_buffer({Place::Weights, source.value, layout, tensor.layout})
                            : scratch(layout);
  if (!is_constant) add_copy(tensor, result);
  return conversions_.emplace(tensor.buffer, result)->second;
}

Tensor ScriptWriter::reshaped(const Tensor& tensor, const Dims& dims) {
  const auto type = tensor.layout.get_data_type();
  Tensor result = converted(tensor, row_major(tensor.layout.get_dims(), type));
  result.layout = row_major(dims, type);
  return result;
}

Tensor ScriptWriter::padded(const Tensor& tensor, const Window& window, float fill) {
  Dims overlap = tensor.layout.get_dims();
  const Tensor plain = reshaped(tensor, overlap);
  Dims dims = overlap;
  Dims from(dims.size());
  Dims to(dims.size());
  for (size_t axis = 2; axis < dims.size(); ++axis) {
    dims[axis] = window.covered[axis - 2];
    to[axis] = std::max<int64_t>(window.before[axis - 2], 0);
    from[axis] = std::max<int64_t>(-window.before[axis - 2], 0);
    overlap[axis] =
        std::max<int64_t>(std::min(overlap[axis] - from[axis], dims[axis] - to[axis]), 0);
  }
  Tensor result = scratch(row_major(dims, tensor.layout.get_data_type()));
  add_fill(result, fill);
  if (element_count(overlap) > 0)
    add_copy(part_of(plain, from, overlap), part_of(result, to, overlap));
  return result;
}

void ScriptWriter::add(const dnnl::primitive_desc_base& primitive, std::map<int, Tensor> arguments,
                       Fixup fixup) {
  if (const Layout scratchpad = primitive.scratchpad_desc(); scratchpad.get_size() > 0)
    arguments[DNNL_ARG_SCRATCHPAD] = scratch(scratchpad);
  script_.instructions.push_back({primitive, std::move(arguments), 0, current_, std::move(fixup)});
}

void ScriptWriter::add_fill(const Tensor& tensor, float fill) {
  script_.instructions.push_back({{}, {{DNNL_ARG_DST, tensor}}, fill, current_});
}

void ScriptWriter::add_copy(const Tensor& from, const Tensor& to) {
  add(dnnl::reorder::primitive_desc(cpu(), from.layout, cpu(), to.layout, attributes_with({})),
      {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}});
}

ScratchLayout lay_out_scratch(const Script& script) {
  std::vector<const Script::Instruction*> last_user(script.buffers.size());
  for (const Script::Instruction& instruction : script.instructions)
    for (const auto& [argument, tensor] : instruction.arguments)
      last_user[tensor.buffer] = &instruction;

  ScratchLayout layout = {.offsets = std::vector<int64_t>(script.buffers.size(), kUnplaced)};
  std::map<int64_t, int64_t> live;  // From start to end.
  for (const Script::Instruction& instruction : script.instructions) {
    for (const auto& [argument, tensor] : instruction.arguments) {
      const Script::Buffer& buffer = script.buffers[tensor.buffer];
      int64_t& offset = layout.offsets[tensor.buffer];
      if (buffer.place != Script::Buffer::Place::Scratch || offset != kUnplaced) continue;
      const auto bytes =
          ((static_cast<int64_t>(buffer.layout.get_size()) / kAlignment) + 1) * kAlignment;
      offset = 0;
      for (auto block = live.begin(); block != live.end() && block->first < offset + bytes; ++block)
        offset = block->second;
      layout.bytes = std::max(layout.bytes, live[offset] = offset + bytes);
    }
    for (const auto& [argument, tensor] : instruction.arguments)
      if (last_user[tensor.buffer] == &instruction) live.erase(layout.offsets[tensor.buffer]);
  }
  return layout;
}

}  // namespace onnxc::onednn
