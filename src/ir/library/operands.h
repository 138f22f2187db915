// What the kernels' shape rules share: checks of operand types, and types of containers.
#pragma once

#include <cstdint>
#include <string_view>

#include "ir/type.h"

namespace onnxc::inline ir {

// Throws Kind::TypeMismatch unless the operand `fits`. `expected` reads like "a tensor of strings".
void expect_operand(const Type& type, bool fits, std::string_view expected);

bool is_container(const Type& type, Container container);  // On the outermost level.
Type container_of(Container container, Type item);
Type item_of(Type container);
Type vacant_container(std::vector<Container> containers, DType dtype);

// `axis`, which may count from the end, from the start. Throws Kind::ShapeMismatch.
int checked_axis(int64_t axis, size_t rank);

}  // namespace onnxc::inline ir
