// Pieces of the operators that compute with axes and positions.
#pragma once

#include <string_view>

#include "frontend/importer/node.h"

namespace onnxc::frontend {

// The axis that a one-element operand names. With no choice of axis, the node is not deferred.
int axis_input(const Node& node, int index, int rank);

Value move_axis(Value x, int from, int to);  // The other axes keep their order.
Value flatten_all(Value x);
// `x` cut or filled up with zeros at the end of an axis.
Value with_length(Value x, int axis, Dim length);

// Guards that each element of an integer tensor is from `least` to `most`. `what` names one.
void require_between(const Node& node, Value integers, Dim least, Dim most, std::string_view what);

}  // namespace onnxc::frontend
