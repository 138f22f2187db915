#include "codegen/gpu/lower/lowering.h"

namespace onnxc::codegen::gpu {

bool lower_window(const Lowering&, const Primitive& anchor, KernelCall&, const Nodes&) {
  if (anchor.op() != Op::WindowReduce) return false;
  throw Error(Kind::UnsupportedOperator, "the GPU has no generator for it");
}

}  // namespace onnxc::codegen::gpu
