// Kernels as text, for `--emit` and `--dump-ir`.
#pragma once

#include <string>

#include "codegen/lower/kernel_call.h"

namespace onnxc::codegen {

// Kernel i is named `kernel_i`, after a comment with its generator.
std::string print_each(const Kernels& kernels, const plan::Plan& plan, opt::KernelForm form,
                       const Target& target);

}  // namespace onnxc::codegen
