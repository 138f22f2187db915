// Pieces of formulas that several families of operators share.
#pragma once

#include <string_view>

#include "frontend/importer/node.h"

namespace onnxc::frontend {

// Floats under 32 bits become f32, so that a formula of several steps rounds only at its end.
Value widen(Value x);
// The same, and integers become f64.
Value to_real(Value x);

Value zero_like(Value like);          // A scalar of its element type, which may be that of strings.
Value dim_like(Value like, Dim dim);  // As a scalar of the element type of `like`.
Value mean_over(Value x, const Axes& axes);

// A vector as a tensor of `rank` that runs along `axis`.
Value along_axis(Value vector, int axis, int rank);
// ONNX's unidirectional broadcasting: `x` fits `shape` and does not widen it. Axes of size 1 stay.
Value fit_to(const Node& node, Value x, const Shape& shape);

// The second operand of a binary operator, which before opset 7 may line up with any `axis`.
Value second_operand(const Node& node, TypeSet types = kAnyType);

// ---- Axes and positions

// The axis that a one-element operand names. With no choice of axis, the node is not deferred.
int axis_input(const Node& node, int index, int rank);

Value move_axis(Value x, int from, int to);  // The other axes keep their order.
Value flatten_all(Value x);
// `x` cut or filled up at the end of an axis, with the number 0 unless `fill` is given.
Value with_length(Value x, int axis, Dim length, Value fill = {});

// Guards that each element of an integer tensor is from `least` to `most`. `what` names one.
void require_between(const Node& node, Value integers, Dim least, Dim most, std::string_view what);

// ---- Operands whose shape the operator knows, so that they never defer their node

// Input `index`, which must be a vector of `length`. Messages call it `name`.
Value list_input(const Node& node, int index, std::string_view name, Dim length, TypeSet types);

// Input `index`, which must have exactly `shape`.
Value input_of_shape(const Node& node, int index, const Shape& shape, TypeSet types);
// The same for weights and states: it has the element type of input 0, and is widened.
Value parameter_of_shape(const Node& node, int index, const Shape& shape);

// As `list_input` for sizes, none of which may be negative.
Shape sizes_input(const Node& node, int index, std::string_view name, int length);

// The axes in attribute "axes", or else all of them.
Axes listed_axes(const Node& node, int rank);

}  // namespace onnxc::frontend
