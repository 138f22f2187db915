// The compiler's one entry point for the C API, Python and the provider.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "api/session/options.h"
#include "frontend/onnx/model_files.h"
#include "runtime/exec/program.h"
#include "runtime/format/executable.h"

namespace onnxc::api {

// Through the compile cache. `warn` is told why that is not used.
std::shared_ptr<const runtime::Program> compile_and_load(
    const onnx::ModelFiles& source, const Options& options,
    std::function<void(std::string_view)> warn = {});

// Both write a shared library if `path` ends in ".so", and else a .oxc file.
void compile_to_file(const onnx::ModelFiles& source, const Options& options,
                     const std::string& path);
void save(const std::shared_ptr<const runtime::Program>& program, const std::string& path,
          const LibraryOptions& options = {});

// For writing a program again. `owner` keeps the weights alive.
runtime::Executable image_of(plan::Plan plan, std::span<const std::byte> code,
                             std::span<const std::byte> weights,
                             const std::shared_ptr<const void>& owner);

}  // namespace onnxc::api
