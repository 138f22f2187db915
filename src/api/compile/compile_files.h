// Compiles a model whose files somebody may be writing into.
#pragma once

#include "api/compile/pipeline.h"
#include "frontend/onnx/model_files.h"

namespace onnxc::api {

// As `compile`. If the files change, this throws Kind::FileUnreadable, or else the executable's
// last weight to be made does: so no program is written or loaded that mixes two versions.
runtime::Executable compile_files(const onnx::ModelFiles& source, const CompileOptions& options);

}  // namespace onnxc::api
