// The table of each family of operators.
#pragma once

#include <span>

#include "ops/registry.h"

namespace onnxc {

std::span<const Operator> activation_operators();
std::span<const Operator> arithmetic_operators();
std::span<const Operator> cast_operators();
std::span<const Operator> container_operators();
std::span<const Operator> contraction_operators();
std::span<const Operator> control_operators();
std::span<const Operator> indexing_operators();
std::span<const Operator> logic_operators();
std::span<const Operator> normalization_operators();
std::span<const Operator> pooling_operators();
std::span<const Operator> quantization_operators();
std::span<const Operator> reduction_operators();
std::span<const Operator> shape_operators();
std::span<const Operator> slicing_operators();
std::span<const Operator> source_operators();
std::span<const Operator> text_operators();

}  // namespace onnxc
