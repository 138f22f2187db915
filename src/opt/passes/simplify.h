#pragma once

#include <memory>

#include "ir/graph.h"

namespace onnxc::opt {

// Brings a graph to its normal form: no dead or repeated work, small constants folded, views
// merged, and dimensions resolved by every guarded equality.
//
//   t = transpose x [1,0]; u = transpose t [1,0]; y = power u 2   ->   y = multiply x x
//
// Large constants are not folded. They stay as primitives over the mapped weights, and are computed
// once, while the program is written.
std::unique_ptr<Graph> simplify(Graph& graph);

}  // namespace onnxc::opt
