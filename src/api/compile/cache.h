// Keeps compiled programs on disk, so that a model is compiled once.
//
// A failure of the cache only costs a recompile. See docs/cli.md#the-compile-cache.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "api/session/options.h"
#include "frontend/onnx/model_files.h"
#include "runtime/exec/program.h"

namespace onnxc::api {

using Warn = std::function<void(std::string_view)>;  // Is told what is ignored, and why.

std::string cache_path();  // As ONNXC_CACHE_DIR, XDG_CACHE_HOME and HOME say. It may be empty.

struct CachedProgram {
  std::shared_ptr<const runtime::Program> program;
  bool found = false;  // If not, it was compiled.
};

// Throws what `compile` and `Program::load` throw.
CachedProgram load_or_compile(const onnx::ModelFiles& source, const Options& options,
                              const Warn& warn,
                              const std::function<runtime::Executable()>& compile);

}  // namespace onnxc::api
