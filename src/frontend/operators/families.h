// The table of each family of operators.
#pragma once

#include <span>

#include "frontend/importer/registry.h"

namespace onnxc::frontend {

std::span<const Operator> activation_operators();
std::span<const Operator> arithmetic_operators();
std::span<const Operator> attention_operators();
std::span<const Operator> block_weight_operators();
std::span<const Operator> container_operators();
std::span<const Operator> contrib_attention_operators();
std::span<const Operator> contrib_fused_operators();
std::span<const Operator> control_operators();
std::span<const Operator> convolution_operators();
std::span<const Operator> einsum_operators();
std::span<const Operator> group_query_attention_operators();
std::span<const Operator> image_operators();
std::span<const Operator> indexing_operators();
std::span<const Operator> integer_operators();
std::span<const Operator> logic_operators();
std::span<const Operator> loss_operators();
std::span<const Operator> matrix_operators();
std::span<const Operator> ml_features_operators();
std::span<const Operator> ml_models_operators();
std::span<const Operator> normalization_operators();
std::span<const Operator> packing_operators();
std::span<const Operator> pooling_operators();
std::span<const Operator> quantization_operators();
std::span<const Operator> random_operators();
std::span<const Operator> recurrence_operators();
std::span<const Operator> reduction_operators();
std::span<const Operator> resize_operators();
std::span<const Operator> sampling_operators();
std::span<const Operator> selection_operators();
std::span<const Operator> shape_operators();
std::span<const Operator> signal_operators();
std::span<const Operator> slicing_operators();
std::span<const Operator> source_operators();
std::span<const Operator> text_operators();

}  // namespace onnxc::frontend
