// Keeps compiled programs on disk, so that a model is compiled once. See docs/cache.md.
//
// Nothing that is wrong with the cache is an error: it only costs a recompile.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "api/compile/pipeline.h"
#include "frontend/onnx/model_files.h"
#include "runtime/exec/program.h"

namespace onnxc::api {

struct CacheOptions {
  std::string folder;  // With none, nothing is cached.
  int64_t max_bytes = int64_t{4} << 30;
  std::function<void(std::string_view)> warn;  // Told why a folder or a setting is ignored.
  bool map = false;  // A program that is found keeps its weights in the entry, and not in a copy.
};

// As ONNXC_CACHE_DIR, XDG_CACHE_HOME, HOME and ONNXC_CACHE_MAX_MB say.
CacheOptions cache_options_from_environment(std::function<void(std::string_view)> warn);

struct CachedProgram {
  std::shared_ptr<const runtime::Program> program;
  bool found = false;  // If not, it was compiled.
};

// Throws what `compile` and `Program::load` throw.
CachedProgram load_or_compile(const onnx::ModelFiles& source, const CompileOptions& options,
                              const CacheOptions& cache);

}  // namespace onnxc::api
