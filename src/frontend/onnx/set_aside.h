// Keeps a model for a later compile, whatever becomes of the files or the memory that it came from.
#pragma once

#include "frontend/onnx/model.h"

namespace onnxc::frontend::onnx {

// The same model, with a copy of its weights. A large copy lies in a file with no name, in $TMPDIR
// or /var/tmp, which costs no memory that the system cannot take back. With no room there, it lies
// in memory.
Model with_own_weights(Model model);

}  // namespace onnxc::frontend::onnx
