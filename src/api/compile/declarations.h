// Copies into a plan what the model says of itself and of its ports, for callers to read.
#pragma once

#include "frontend/onnx/model.h"
#include "runtime/format/plan.h"

namespace onnxc::api {

void record_declarations(const onnx::Model& model, plan::Plan& plan);

}  // namespace onnxc::api
