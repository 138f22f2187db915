#include "codegen/gpu/lower/lowering.h"

namespace onnxc::codegen::gpu {

bool wants_nhwc(const Graph&, const Primitive& user) {
  return user.op() == Op::Convolution || user.op() == Op::WindowReduce;
}

void lower_contraction(const Lowering&, const Primitive&, KernelCall&, const Nodes&) {
  throw Error(Kind::UnsupportedOperator, "the GPU has no generator for it");
}

}  // namespace onnxc::codegen::gpu
