// Runs real NEON code on any host, through neon/driver.c.
#pragma once

#include <span>
#include <vector>

#include "runtime/format/executable.h"

namespace onnxc::codegen::cpu {

// For plans without control flow or evaluated steps, whose kernels import nothing. Throws
// InternalError if a kernel fails, or writes just outside a buffer.
std::vector<RuntimeValue> run_on_neon(const runtime::Executable& executable,
                                      std::span<const RuntimeValue> inputs);

}  // namespace onnxc::codegen::cpu
