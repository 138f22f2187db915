// The tables of ONNX Runtime's own operators on quantized tensors.
#pragma once

#include <span>

#include "ops/registry.h"

namespace onnxc {

std::span<const Operator> block_weight_operators();
std::span<const Operator> qlinear_operators();

}  // namespace onnxc
