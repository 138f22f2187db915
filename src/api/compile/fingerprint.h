// Tells whether the files that a model is mapped from have been written into since it was read.
#pragma once

#include <string>

#include "frontend/onnx/model_files.h"

namespace onnxc::api {

// A digest of the files as they are now. It is empty if one was cut short, and would now end the
// process that read it.
std::string fingerprint(const onnx::ModelFiles& source);

}  // namespace onnxc::api
