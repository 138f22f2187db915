// The code generator for CPUs: x86-64 and 64-bit Arm, through LLVM.
#pragma once

#include <memory>

#include "base/target/target.h"
#include "opt/code_generator.h"

namespace onnxc::codegen::cpu {

// Kernels are tiled for `target`, and their instructions are those of `code_target`: tests run
// every target's kernels on any host. Transformed weights may reach `weight_growth` times the
// model's. With `is_for_host`, they do without AMX if this process may not use it.
std::unique_ptr<opt::CodeGenerator> make_code_generator(Target target, Target code_target,
                                                        double weight_growth,
                                                        bool is_for_host = false);

}  // namespace onnxc::codegen::cpu
