#include "codegen/gpu/lower/lowering.h"

namespace onnxc::codegen::gpu {

void lower_scatter(const Lowering&, ValueId) {
  throw Error(Kind::UnsupportedOperator, "the GPU has no generator for it");
}

}  // namespace onnxc::codegen::gpu
