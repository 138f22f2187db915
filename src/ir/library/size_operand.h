// Hands a dimension to a kernel as an empty tensor, u8[size,0]. Unlike the value of a scalar, that
// is known to the kernel's shape rule, so no new symbol comes of it.
#pragma once

#include "ir/builder.h"
#include "ir/library/operands.h"

namespace onnxc::inline ir {

inline Value size_operand(Graph& graph, Dim size) {
  return full(scalar(graph, DType::U8, 0), {size, 0});
}

inline Dim size_in(const Type& type) {
  expect_operand(type, type.is_ranked_tensor() && type.shape.size() == 2, "a size, as u8[?,0]");
  return type.shape[0];
}

inline int64_t size_in(const RuntimeValue& operand) { return operand.tensor().extents().at(0); }

}  // namespace onnxc::inline ir
