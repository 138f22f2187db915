// Tells whether MODEL is an ONNX model or a program, without mistaking one for the other.
//
// A program is native code, so a file that is named as a model is never taken for one.
#pragma once

#include <string>

#include "frontend/onnx/model_files.h"
#include "tools/cli/arguments.h"

namespace onnxc::tools::cli {

bool is_named_onnx(const std::string& path);

// Whether MODEL is to be read as a program. If so, throws UsageError for any compile flag.
bool names_program(const Arguments& arguments);

// Throws UsageError if -o or --trace names a file of its external data.
onnx::ModelFiles read_model_to_keep(const Arguments& arguments);

}  // namespace onnxc::tools::cli
