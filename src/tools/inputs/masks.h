// Finds which way round a model reads a mask. Hugging Face's keep a token where they are 1, and
// PyTorch's padding masks hide it there.
#pragma once

#include <optional>
#include <string>

#include "frontend/onnx/model.h"

namespace onnxc::tools {

// 0 or 1: what to fill the input with so that it hides the least. None if the graph does not tell.
std::optional<double> value_that_hides_nothing(const onnx::Graph& graph, const std::string& input);

}  // namespace onnxc::tools
