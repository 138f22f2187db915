// Chooses how an x86 without a dot product of bytes multiplies u8 by constant i8, from the values
// of the weights: by short sums (generators/short_sums.h), or in 16 bits. Each way is exact for all
// weights, so the choice is one of speed.
#pragma once

#include <optional>

#include "codegen/cpu/generators/contraction.h"
#include "codegen/cpu/lower/lowering.h"

namespace onnxc::codegen::cpu {

struct BytePlan {
  std::optional<int> run;  // None for 16 bits.
  double speed = 1;        // Over that of 16 bits.
};

// Whether the contraction has bytes for operands, and the target takes them only in these ways.
bool lacks_byte_dot(const Graph& graph, const Primitive& contraction, const Target& target);

// From a sample of `weights`, which can be packed and are a matmul's or a convolution's.
BytePlan plan_bytes(const Graph& graph, const Primitive& contraction, const View& weights,
                    const Target& target);

// Packs the weights as `packed` does, and gives `op` its extra steps if it needs any.
View packed_for_short_sums(const Lowering& context, const View& weights, const PanelLayout& layout,
                           int lanes, KernelCall& call, Contraction& op);

// A copy of the contraction's left operand as i16, with neighbours along the depth together.
View widen_bytes(const Lowering& context, const Primitive& contraction, int depth_axis);

}  // namespace onnxc::codegen::cpu
