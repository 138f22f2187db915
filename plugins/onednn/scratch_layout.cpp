#include "onednn/scratch_layout.h"

#include <algorithm>
#include <map>

namespace onnxc::onednn {
namespace {

constexpr int64_t kAlignment = 64;
constexpr int64_t kUnplaced = -1;

}  // namespace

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
