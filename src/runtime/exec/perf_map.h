// Names a program's kernels for Linux's `perf`, which cannot find them in anonymous memory.
#pragma once

#include <string>

#include "runtime/exec/program.h"

namespace onnxc::runtime {

std::string perf_map_path();  // Where `perf` looks: /tmp/perf-PID.map.

// Writes a new file that only this user can read. Whatever had its name is removed, and never
// followed or written to, since anyone can put things in /tmp. Throws Kind::WriteFailed.
void write_perf_map(const Program& program, const std::string& path);

}  // namespace onnxc::runtime
