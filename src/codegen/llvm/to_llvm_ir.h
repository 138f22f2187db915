// Loop IR to LLVM IR, one instruction at a time.
#pragma once

#include <llvm-c/Core.h>

#include <string>

#include "base/target/target.h"
#include "codegen/loop/function.h"

namespace onnxc::codegen {

// Adds `function` to the module, with the signature of the target's kernels.
void to_llvm_ir(const loop::Function& function, const std::string& name, const Target& target,
                LLVMModuleRef module);

}  // namespace onnxc::codegen
