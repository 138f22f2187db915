#pragma once

#include <string>

#include "ir/primitive.h"

namespace onnxc::inline ir {

// Bytes that two primitives of one graph share exactly if one can stand for the other, bindings and
// regions aside. Large tensors count as equal only if they are the same memory.
std::string primitive_key(const Operation& operation, std::span<const ValueId> operands,
                          const Type& type);

}  // namespace onnxc::inline ir
