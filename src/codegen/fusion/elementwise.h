// The element-wise primitives as loop IR, for every type that `can_generate` accepts.
//
// In registers a bool is a bit and a narrow float is an f32.
#pragma once

#include <span>

#include "codegen/loop/builder.h"
#include "ir/primitive.h"

namespace onnxc::codegen {

loop::Scalar memory_scalar(DType dtype);
loop::Scalar register_scalar(DType dtype);
inline int64_t element_bytes(DType dtype) { return bit_width(dtype) / 8; }

loop::Expr from_memory(loop::Expr stored, DType dtype);
loop::Expr to_memory(loop::Expr value, DType dtype);

loop::Expr emit_cast(loop::Expr x, DType from, DType to);
// `operand` is the type of the last operand.
loop::Expr emit_elementwise(const Operation& operation, std::span<const loop::Expr> operands,
                            DType operand, DType result);

loop::Expr emit_identity(loop::Builder& b, Combiner combiner, DType dtype);
loop::Expr emit_combine(Combiner combiner, loop::Expr a, loop::Expr b, DType dtype);

}  // namespace onnxc::codegen
