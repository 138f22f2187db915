// AOT: writes a program as one shared library. See docs/shared-library.md.
//
// Nothing is linked here. The runtime stub, a library with no program, is linked when
// onnxc is built; the program is appended to a copy of it, as the contents of its last segment.
#pragma once

#include <string>

#include "api/session/options.h"
#include "runtime/format/executable.h"

namespace onnxc::api {

// Writes `path` whole or not at all. Throws Error, at Stage::Write.
void write_shared_library(const runtime::Executable& executable, const std::string& path,
                          const LibraryOptions& options);

// Throws what that would for a wrong tag, or a stub of another architecture than the target's.
void check_library_options(const LibraryOptions& options, const std::string& target_name);

}  // namespace onnxc::api
