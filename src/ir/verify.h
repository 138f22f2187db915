#pragma once

#include "ir/graph.h"

namespace onnxc::inline ir {

// Throws InternalError, naming the primitive, if the graph breaks a rule of ir/primitive.h.
//
// Only what has to run is checked. Dimensions that should be equal pass if the merges make them so,
// or if a guard constrains them and they are not certain to differ.
void verify(const Graph& graph);

}  // namespace onnxc::inline ir
