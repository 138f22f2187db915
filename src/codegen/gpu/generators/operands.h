// Reading the operands of kernels that multiply without the tensor cores.
#pragma once

#include <functional>

#include "codegen/fusion/fusion.h"
#include "codegen/loop/builder.h"

namespace onnxc::codegen::gpu {

// A guess at a dynamic size. It affects only speed and the order of sums.
using ExpectedSize = std::function<int64_t(Dim)>;

struct StridedOperand {
  DType dtype = DType::F32;  // In memory.
  int buffer = 0;
  Dim offset;  // As in an Access.
  Shape strides;

  // How many neighbours along the axis one aligned access can take: a power of two.
  int widest_access(int axis) const;
  loop::Expr step(loop::Expr pointer, int axis, loop::Expr position) const;
  // As they are in memory. `pointer` is at a multiple of `count` along the axis.
  loop::Expr load(loop::Expr pointer, int axis, int count) const;
};

// The largest power of two up to `most`, which is one too, that is known to divide `size`.
int dividing_lanes(Dim size, int most);

// What was loaded from a tensor of type `stored`, in the type of the sum, and rounded as `compute`
// asks.
loop::Expr as_factor(loop::Expr loaded, DType stored, DType sum, ComputeType compute);

}  // namespace onnxc::codegen::gpu
