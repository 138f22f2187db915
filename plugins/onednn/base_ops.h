// The oneDNN primitive that computes a value, before any post-op is fused into it.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "onednn/script.h"

namespace onnxc::onednn {

struct BaseOp {
  // It gives an empty descriptor where oneDNN refuses.
  std::function<dnnl::primitive_desc(const Layout& result, const dnnl::primitive_attr&)> describe;
  Layout result;                   // May be left to oneDNN.
  std::map<int, Tensor> operands;  // Each is converted to the layout that the primitive asks for.
  float factor = 1;                // The result must be multiplied by it.
  std::optional<Tensor> scale;     // And by this, after it has been given its real shape.
  Fixup fixup;                     // If there is one, nothing may be fused into the primitive.
  bool weights_are_ones = false;   // They are no operand then, but made in the primitive's layout.
};

// The axis along which the value's primitive takes a bias, and operands of post-ops, fastest.
size_t channel_axis(const Value& value);

// Neither the value nor its operands are empty. `bias` is for a contraction of floats. With
// `plainly`, operands are first made row-major. Throws Refusal.
BaseOp base_op_of(Values values, int32_t index, std::optional<int32_t> bias, bool plainly,
                  ScriptWriter& writer);

}  // namespace onnxc::onednn
