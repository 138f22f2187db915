#include "codegen/gpu/generators/operands.h"

#include <algorithm>

#include "codegen/fusion/elementwise.h"
#include "codegen/fusion/lanes.h"
#include "codegen/gpu/generators/kernel_builder.h"

namespace onnxc::codegen::gpu {

using loop::Expr;
using loop::Scalar;

namespace {

int most_lanes(DType dtype) {
  return static_cast<int>(runtime::kGpuAlignment / element_bytes(dtype));
}

Expr rounded(Expr x, DType stored, ComputeType compute) {
  if (compute == ComputeType::Tf32 && stored == DType::F32)
    return bitcast(round_to_tf32(x) & loop::kTf32Mask, Scalar::F32);
  if (compute != ComputeType::F16 && compute != ComputeType::Bf16) return x;
  const DType narrow = compute == ComputeType::F16 ? DType::F16 : DType::BF16;
  return stored == narrow ? x : emit_cast(x, DType::F32, narrow);
}

}  // namespace

int StridedOperand::widest_access(int axis) const {
  if (strides[axis] != 1) return 1;
  int lanes = dividing_lanes(offset, most_lanes(dtype));
  for (int other = 0; other < std::ssize(strides); ++other)
    if (other != axis) lanes = dividing_lanes(strides[other], lanes);
  return lanes;
}

Expr StridedOperand::step(Expr pointer, int axis, Expr position) const {
  if (strides[axis] != 1) position = as_index(position) * pointer.builder().index(strides[axis]);
  return advance(pointer, position, element_bytes(dtype));
}

Expr StridedOperand::load(Expr pointer, int axis, int count) const {
  const bool is_aligned = widest_access(axis) >= std::min(count, most_lanes(dtype));
  return splat(load_lanes(memory_scalar(dtype), pointer, strides[axis],
                          {.count = count, .one_by_one = !is_aligned}),
               count);
}

int dividing_lanes(Dim size, int most) {
  while (size % most != 0) most /= 2;
  return most;
}

Expr as_factor(Expr loaded, DType stored, DType sum, ComputeType compute) {
  const Expr x = from_memory(loaded, stored);
  if (x.scalar() == Scalar::F32) return convert(rounded(x, stored, compute), register_scalar(sum));
  return stored == sum ? x : emit_cast(x, stored, sum);
}

}  // namespace onnxc::codegen::gpu
