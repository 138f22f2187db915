// Copies into a plan what the model says of itself and of its ports, for callers to read.
#pragma once

#include "onnx/model.h"
#include "program/plan.h"

namespace onnxc {

void record_declarations(const onnx::Model& model, plan::Plan& plan);

}  // namespace onnxc
