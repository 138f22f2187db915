// Spells Int8Rows and Int7Rows in primitives, for targets whose kernels do not round by themselves.
//
//   matmul a b int8_rows   ->   matmul (steps of a) (steps of b) * scales of b * scales of a
#pragma once

#include <memory>

#include "ir/graph.h"

namespace onnxc::opt {

std::unique_ptr<Graph> expand_rounded_products(const Graph& graph);

}  // namespace onnxc::opt
