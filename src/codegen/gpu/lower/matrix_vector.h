// Matmuls of a few rows, and the quantised weights that they share with those of many.
#pragma once

#include <optional>

#include "codegen/gpu/generators/quantised_weights.h"
#include "codegen/gpu/lower/lowering.h"

namespace onnxc::codegen::gpu {

struct RightOperand {
  View view;  // [batch..., depth, columns]. Only its shape and strides count if it is quantised.
  std::optional<QuantisedWeights> quantised;
};

// If a matmul's right operand is a Dequantize that can stay packed, adds it to the call.
std::optional<QuantisedWeights> pack_quantised(const Lowering& context, const View& right,
                                               KernelCall& call);

// Adds the alternatives for few rows, and gives the condition under which another is needed. The
// operands may have any strides, and narrower types than the matmul's.
Condition lower_few_rows(const Lowering& context, const Primitive& matmul, const View& left,
                         const RightOperand& right, KernelCall& call, const Nodes& nodes);

// Likewise for a dense convolution that reads one pixel of each image, and so is a matmul.
Condition lower_few_pixels(const Lowering& context, const Primitive& convolution, const View& input,
                           const View& filters, KernelCall& call, const Nodes& nodes);

}  // namespace onnxc::codegen::gpu
