// Mixed precision: the pass that chooses the compute type of f32 matmuls and convolutions.
//
//   matmul x w              ->   matmul x w bf16          if the policy says so
//   matmul x w allow_int8   ->   matmul x w int8_blocks   for 4-bit weights
//
// It runs after `simplify`, so that scales are folded into weights before those are rounded.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "ir/graph.h"

namespace onnxc::opt {

// A matmul or a convolution, as a policy sees it.
struct Layer {
  const Primitive& contraction;
  SourceNode node;
  std::optional<CompositeKind> part_of;
};

// Full, Tf32, F16, Bf16 or Int8Blocks. A contraction that cannot gain from the answer stays as it
// is.
using PrecisionPolicy = std::function<ComputeType(const Layer& layer)>;

std::unique_ptr<Graph> set_compute_types(const Graph& graph, const PrecisionPolicy& policy,
                                         bool has_int8_blocks = true);

// Whether the contraction is deep enough for narrower operands to be faster.
bool gains_from_rounding(Value contraction);

bool has_compute_type(Graph& graph, ComputeType compute);

}  // namespace onnxc::opt
