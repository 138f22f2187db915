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

// Writes `path` whole or not at all. Throws Error, at Stage::Write.
void write_shared_library(const runtime::Executable& executable, const std::string& path,
                          const LibraryOptions& options);

// Throws what that would for a wrong tag, or a stub of another architecture than the target's.
void check_library_options(const LibraryOptions& options, const std::string& target_name);

}  // namespace onnxc::api
