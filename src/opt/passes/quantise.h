// Brings every spelling of a quantised contraction to integers.
//
//   matmul (a - za) * sa, (w - zw) * sw   ->   (matmul a - za, w - zw) * (sa * sw)
//
// The operators that are integer already are defined in the form on the right. Its operands are
// then narrowed to what the CPU's dot product takes. Sums are exact, and what does not fit stays as
// written. Runs before `simplify`, which would blur the patterns.
#pragma once

#include <memory>

#include "base/target/target.h"
#include "ir/graph.h"

namespace onnxc::opt {

std::unique_ptr<Graph> form_integer_contractions(const Graph& graph);
std::unique_ptr<Graph> narrow_integer_contractions(const Graph& graph, IntegerDot dot);

// Rounds the operands of f32 contractions to bf16. Runs after `simplify` has folded scales into
// them.
std::unique_ptr<Graph> narrow_float_contractions(const Graph& graph);

}  // namespace onnxc::opt
