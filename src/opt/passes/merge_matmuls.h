// Matmuls of one operand by constant weights become one, as a transformer's queries, keys and
// values do. A GPU saves launches by it, and has more tiles to fill its multiprocessors with.
//
//   q = (matmul x a + c) * s; k = matmul x b   ->   y = (matmul x [a b] + [c 0]) * [s 1]; q, k =
//   slices
//
// Only results that views alone read are merged: other work would have been an epilogue.
#pragma once

#include <memory>

#include "ir/graph.h"

namespace onnxc::opt {

// For a simplified graph. Returns `graph` itself if there is nothing to merge.
std::shared_ptr<Graph> merge_sibling_matmuls(std::shared_ptr<Graph> graph);

}  // namespace onnxc::opt
