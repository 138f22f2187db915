// What library kernels share: checks of their operands, and types of containers.
#pragma once

#include <cstdint>
#include <string_view>

#include "ir/type.h"

namespace onnxc::inline ir {

// Throws Kind::TypeMismatch unless the operand `fits`. `expected` reads like "a tensor of strings".
void expect_operand(const Type& type, bool fits, std::string_view expected);

// Throws Kind::TypeMismatch unless the operand is a tensor of that element type and rank.
void expect_tensor(const Type& type, DType dtype, int rank);

// The same for an operand's value, which is given aligned.
Tensor checked_tensor(const RuntimeValue& operand, DType dtype, int rank);

// A kernel may count on the tables that an operator has built as constant operands for the right
// result, but never for memory safety. Both throw Kind::InvalidValue.
[[noreturn]] void reject_tables();
inline void check_tables(bool sound) {
  if (!sound) reject_tables();
}

// The size that `size_operand` has handed over.
Dim size_in(const Type& type);
inline int64_t size_in(const RuntimeValue& operand) { return operand.tensor().extents().at(0); }

bool is_container(const Type& type, Container container);  // On the outermost level.
Type container_of(Container container, Type item);
Type item_of(Type container);
Type bottom_container(std::vector<Container> containers, DType dtype);

// `axis`, which may count from the end, from the start. Throws Kind::ShapeMismatch.
int checked_axis(int64_t axis, size_t rank);

}  // namespace onnxc::inline ir
