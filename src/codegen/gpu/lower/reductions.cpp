#include "codegen/gpu/lower/lowering.h"

namespace onnxc::codegen::gpu {

void lower_reduction(const Lowering&, KernelCall&, const Nodes&) {
  throw Error(Kind::UnsupportedOperator, "the GPU has no generator for it");
}

void lower_lines(const Lowering&, ValueId) {
  throw Error(Kind::UnsupportedOperator, "the GPU has no generator for it");
}

}  // namespace onnxc::codegen::gpu
