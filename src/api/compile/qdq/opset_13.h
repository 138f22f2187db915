// Opset 13 is the first with a scale for each channel, and with bfloat16.
#pragma once

#include "frontend/onnx/model.h"

namespace onnxc::api {

int64_t default_opset(const onnx::Model& model);

// Respells a model of opset 11 or 12. Throws Kind::UnsupportedOpset for an older one.
void upgrade_to_opset_13(onnx::Model& model);

}  // namespace onnxc::api
