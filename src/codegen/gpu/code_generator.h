// The code generator for NVIDIA GPUs: PTX, through LLVM.
#pragma once

#include <memory>

#include "base/target/target.h"
#include "opt/code_generator.h"

namespace onnxc::codegen::gpu {

std::unique_ptr<opt::CodeGenerator> make_code_generator(Target target);

}  // namespace onnxc::codegen::gpu
