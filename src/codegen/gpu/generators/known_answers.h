// Checks that a card and its driver give the matrix instructions the meaning that kernels rely on.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/target/target.h"
#include "codegen/loop/function.h"

namespace onnxc::codegen::gpu {

// One warp copies `input` from its first buffer to shared memory, loads it as fragments, plain and
// transposed, and leaves their product in its second buffer. Plain arithmetic gives `expected`.
struct KnownAnswerKernel {
  std::string instruction;
  loop::Function function;
  std::string input;
  std::string expected;
};

// One for each MatrixType that any of the functions uses.
std::vector<KnownAnswerKernel> known_answers_for(std::span<const loop::Function> functions,
                                                 const Gpu& gpu);

}  // namespace onnxc::codegen::gpu
