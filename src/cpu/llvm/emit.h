// Loop IR to machine code. No LLVM type shows outside this folder.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/target/target.h"
#include "cpu/loop/function.h"

namespace onnxc::cpu {

struct MachineCode {
  std::vector<std::byte> bytes;  // Position-independent, and linked to nothing.
  std::vector<int64_t> entries;  // Where each function starts.
};

// Compiles in parallel. The result does not depend on the number of threads.
MachineCode emit_code(std::span<const loop::Function> functions, const Target& target);

std::string emit_llvm_text(const loop::Function& function, const std::string& name,
                           const Target& target);
std::string emit_assembly(const loop::Function& function, const std::string& name,
                          const Target& target);

}  // namespace onnxc::cpu
