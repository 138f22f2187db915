#pragma once

#include "ir/graph.h"

namespace onnxc {

// Throws InternalError, naming the primitive, if the graph breaks a rule of ir/primitive.h.
void verify(const Graph& graph);

}  // namespace onnxc
