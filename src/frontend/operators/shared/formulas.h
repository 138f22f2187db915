// Pieces of formulas that several families of operators share.
#pragma once

#include "frontend/importer/node.h"

namespace onnxc::frontend {

// Floats under 32 bits become f32, so that a formula of several steps rounds only at its end.
Value widen(Value x);
// The same, and integers become f64.
Value to_real(Value x);

Value dim_like(Value like, Dim dim);  // As a scalar of the element type of `like`.
Value mean_over(Value x, const Axes& axes);

// A vector as a tensor of `rank` that runs along `axis`.
Value along_axis(Value vector, int axis, int rank);
// ONNX's unidirectional broadcasting: `x` fits `shape` and does not widen it. Axes of size 1 stay.
Value fit_to(const Node& node, Value x, const Shape& shape);

// The second operand of a binary operator, which before opset 7 may line up with any `axis`.
Value second_operand(const Node& node, TypeSet types = kAnyType);

}  // namespace onnxc::frontend
