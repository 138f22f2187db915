// The form in which values pass to and from run_onnx_runtime.py. All numbers are 64-bit.
//
// A value starts with its kind. A tensor (0) goes on with ONNX's element type, its rank and sizes,
// and its bytes as one block, or a block for each string; a block is a count and that many bytes. A
// sequence (1), an optional (2) and a map (3) go on with a count, and that many values.
#pragma once

#include <string>

#include "base/tensor/runtime_value.h"

namespace onnxc::tools {

void write_exchange_file(const std::string& path, const RuntimeValue& value);
RuntimeValue read_exchange_file(const std::string& path);

}  // namespace onnxc::tools
