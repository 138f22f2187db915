// Compiles a model in memory and runs it once, without the compile cache.
#pragma once

#include <vector>

#include "api/compile/pipeline.h"
#include "tools/inputs/inputs.h"

namespace onnxc::tools {

// With `options.optimize` off, this is the evaluator. Throws what compiling and running do.
std::vector<RuntimeValue> run_model(const onnx::Model& model, api::CompileOptions options,
                                    const GivenInputs& inputs, int threads = 1);

}  // namespace onnxc::tools
