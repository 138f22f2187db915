// The JSON with which onnx-mlir's interface describes a model.
#pragma once

#include <span>
#include <string>

#include "runtime/format/plan.h"

namespace onnxc::api {

// [{"type": "f32", "dims": [-1, 3], "name": "x"}]. "dims" is null where the rank is unknown.
std::string signature_json(std::span<const plan::Port> ports);
std::string compilation_json(const plan::Plan& plan);

}  // namespace onnxc::api
