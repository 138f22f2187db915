// Visits or copies all of a model's weights, wherever they stand in it.
#pragma once

#include <functional>

#include "frontend/onnx/model.h"

namespace onnxc::frontend::onnx {

// Calls `change` on each tensor but those of strings, in an order that depends only on the model's
// structure. Bodies are copied first, so other copies of the model stay as they are.
void change_weights(Model& model, const std::function<void(Tensor&)>& change);

// The same model with a copy of its weights, whatever becomes of the files or the memory that it
// came from. A large copy lies in a file with no name, in $TMPDIR or /var/tmp, which costs no
// memory that the system cannot take back. With no room there, it lies in memory.
Model with_own_weights(Model model);

}  // namespace onnxc::frontend::onnx
