// What oneDNN does for one subgraph with one set of sizes: primitives in order, over buffers.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "onednn/fixups.h"

namespace onnxc::onednn {

struct Tensor {
  int buffer = 0;
  Layout layout;
  int64_t byte_offset = 0;
};

struct Script {
  struct Buffer {
    enum class Place : uint8_t {
      Value,    // In the memory of `value`.
      Weights,  // The constant `value` in `layout`, reordered once from `plain`.
      Scratch,
    };
    Place place = Place::Scratch;
    int32_t value = -1;
    Layout layout;
    Layout plain;
  };

  struct Instruction {
    dnnl::primitive_desc_base primitive;  // If there is none, it fills DNNL_ARG_DST with `fill`.
    std::map<int, Tensor> arguments;
    float fill = 0;
    int32_t value = -1;  // The one to blame.
    Fixup fixup;         // May be empty.
  };

  std::vector<Buffer> buffers;
  std::vector<Instruction> instructions;
};

bool is_reference_code(const dnnl::primitive_desc_base& primitive);

class ScriptWriter {
 public:
  explicit ScriptWriter(Values values) : values_(values), tensors_(values.size()) {}

  void begin(int32_t value) { current_ = value; }  // The next instructions are for this value.

  Tensor tensor_of(int32_t value);
  // Where to compute the value: its own memory, if it has some with this layout.
  Tensor room_for(int32_t value, const Layout& layout);
  // The value has been computed there. If it has memory of its own, it is copied.
  void define(int32_t value, const Tensor& tensor);

  Tensor scratch(const Layout& layout);
  Tensor converted(const Tensor& tensor, const Layout& layout);  // Made once.
  Tensor reshaped(const Tensor& tensor, const Dims& dims);       // Row-major.
  // All of the operand that the window reads, with `fill` for its padding.
  Tensor padded(const Tensor& tensor, const Window& window, float fill);

  void add(const dnnl::primitive_desc_base& primitive, std::map<int, Tensor> arguments,
           Fixup fixup = {});
  void add_copy(const Tensor& from, const Tensor& to);
  void add_fill(const Tensor& tensor, float fill);

  Script finish() { return std::move(script_); }

 private:
  Tensor add_buffer(Script::Buffer buffer);

  Values values_;
  int32_t current_ = -1;
  std::vector<std::optional<Tensor>> tensors_;
  std::multimap<int, Tensor> conversions_;  // By the buffer that they are of.
  Script script_;
};

// A script's scratch buffers in one block. Those that are live together never overlap.
struct ScratchLayout {
  std::vector<int64_t> offsets;  // For each buffer.
  int64_t bytes = 0;
};

ScratchLayout lay_out_scratch(const Script& script);

}  // namespace onnxc::onednn
