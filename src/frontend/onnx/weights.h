// Finds all of a model's weights, wherever they stand in it.
#pragma once

#include <functional>

#include "frontend/onnx/model.h"

namespace onnxc::frontend::onnx {

// Calls `change` on each tensor but those of strings, in an order that depends only on the model's
// structure. Bodies are copied first, so other copies of the model stay as they are.
void change_weights(Model& model, const std::function<void(Tensor&)>& change);

}  // namespace onnxc::frontend::onnx
