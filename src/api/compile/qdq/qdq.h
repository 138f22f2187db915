// Writes a model's precisions into the model itself, as standard ONNX for other runtimes.
#pragma once

#include <map>
#include <string>

#include "api/session/options.h"
#include "frontend/onnx/model_files.h"

namespace onnxc::api {

// By the options' preset or map. Writes `path` whole or not at all. Throws Kind::BadArgument for a
// layer that is no MatMul, Gemm or Conv node of floats, and Kind::UnsupportedOpset before opset 11.
void save_as_qdq(const onnx::ModelFiles& source, const CompileOptions& options,
                 const std::string& path);

// By name, the layers that such a file can only leave in float32, and why.
std::map<std::string, std::string> unwritable_layers(const onnx::Model& model,
                                                     const CompileOptions& options);

}  // namespace onnxc::api
