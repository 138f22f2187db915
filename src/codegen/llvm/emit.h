// Loop IR to machine code or PTX. No LLVM type shows outside this folder.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/target/target.h"
#include "codegen/loop/function.h"

namespace onnxc::codegen {

struct MachineCode {
  std::vector<std::byte> bytes;  // Position-independent, and linked to nothing.
  std::vector<int64_t> entries;  // Where each function starts.
};

// Compiles in parallel. The result does not depend on the number of threads.
MachineCode emit_code(std::span<const loop::Function> functions, const Target& target);

// Likewise for a GPU: a module for each function.
std::vector<std::string> emit_ptx(std::span<const loop::Function> functions,
                                  std::span<const std::string> names, const Target& target);

std::string emit_llvm_text(const loop::Function& function, const std::string& name,
                           const Target& target);
std::string emit_assembly(const loop::Function& function, const std::string& name,
                          const Target& target);

}  // namespace onnxc::codegen
