// Where a window reads outside its operand. Axes count among the spatial ones.
#pragma once

#include "ir/primitive.h"

namespace onnxc::inline ir {

bool stays_inside(const Window& window, const Shape& operand, const Shape& result, size_t axis);

// The shape of the operand with the window's padding around it, at offset `before`. Changes the
// window to read that one, which it never leaves.
Shape absorb_padding(Window& window, const Shape& operand, const Shape& result, Shape& before);

}  // namespace onnxc::inline ir
