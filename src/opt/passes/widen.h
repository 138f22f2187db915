// Keeps float16 and bfloat16 values in float32 from one node to the next, as ONNX Runtime's CPU
// provider does. An intermediate past 65504, such as an attention score, then stays finite.
//
//   exp (reshape (cast (matmul q k) f16))   ->   cast (exp (reshape (matmul q k))) f16
//
// A value is still rounded by a Cast node, as a result of a region or an operand of a library
// kernel, and where it joins values that are stored in 16 bits, as in a cache. Constants keep their
// type.
#pragma once

#include <memory>

#include "ir/graph.h"

namespace onnxc::opt {

bool has_half_floats(Graph& graph);

// For a graph as it was defined: it tells a Cast node by its primitive's origins.
std::unique_ptr<Graph> widen_intermediates(const Graph& graph);

}  // namespace onnxc::opt
