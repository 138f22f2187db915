// For kernels that take tables, which a definition has built, as constant operands.
//
// A kernel may count on its tables for the right result, but never for memory safety.
#pragma once

#include "ir/type.h"

namespace onnxc::inline ir {

// Throws Kind::TypeMismatch unless the operand is a tensor of that element type and rank.
void expect_tensor(const Type& type, DType dtype, int rank);

// The same for an operand's value, which is given aligned.
Tensor checked_tensor(const RuntimeValue& operand, DType dtype, int rank);

// Both throw Kind::InvalidValue.
[[noreturn]] void reject_tables();
inline void check_tables(bool sound) {
  if (!sound) reject_tables();
}

}  // namespace onnxc::inline ir
