// Builds a primitive whose text leaves its type to the builder.
#pragma once

#include <vector>

#include "ir/graph.h"
#include "ir/text/dims.h"

namespace onnxc::inline ir::text {

// What the builder needs to know besides an operation's fields.
struct Hint {
  DType dtype = DType::F32;
  Shape shape;
};

Hint parse_hint(Op op, Scanner& in, DimParser& dims);

// Several values for an If or a Loop, and one for the others.
std::vector<Value> infer(Graph& graph, const Operation& operation,
                         const std::vector<Value>& operands, const Hint& hint);

}  // namespace onnxc::inline ir::text
