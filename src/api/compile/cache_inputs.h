// Finds the inputs that a model updates in part, as a decoder does its keys and values.
#pragma once

#include <string>
#include <vector>

#include "frontend/onnx/model.h"

namespace onnxc::api {

// Those that gain from being among frontend::ImportOptions::overwritten_inputs.
std::vector<std::string> cache_inputs(const onnx::Model& model);

}  // namespace onnxc::api
