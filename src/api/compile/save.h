// Writes a program for use ahead of time (AOT): as a .oxc file, or as a shared library.
#pragma once

#include <memory>
#include <string>

#include "api/session/options.h"
#include "frontend/onnx/model_files.h"
#include "runtime/exec/program.h"
#include "runtime/format/oxc_file.h"

namespace onnxc::api {

bool is_library(const std::string& path, const LibraryOptions& options);

// Both throw Kind::BadArgument. Call them early, so that a mistake shows before a long compile.
void refuse_model_name(const std::string& path);
void refuse_to_overwrite(const onnx::ModelFiles& source, const std::string& path);

// Each writes `path` whole or not at all.
void save(const runtime::Executable& executable, const std::string& path,
          const LibraryOptions& options);
void save(const std::shared_ptr<const runtime::Program>& program, const std::string& path,
          const LibraryOptions& options = {});
void save(runtime::ProgramFile file, const std::string& path, const LibraryOptions& options);

}  // namespace onnxc::api
