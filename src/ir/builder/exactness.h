// Decides which arithmetic on dynamic sizes is followed as dimensions, which neither wrap nor
// round. What is not followed stays in the graph, and a run computes it as it does any tensor. What
// is followed gets a guard. Private to src/ir/builder.
#pragma once

#include "ir/builder.h"

namespace onnxc::inline ir::builder {

// Whether `dim` may stand for an integer of this type. ONNX leaves overflow undefined, but a hash
// relies on it: so not if a single input of 2^25 elements, or sizes of 32, make it overflow.
bool secure_integer(Graph& graph, Dim dim, DType dtype);

// Whether a float of this type holds `dim`. Rounding is defined, so only if it takes an input of
// over 2^38 elements to make it round.
bool secure_significand(Graph& graph, Dim dim, DType dtype);

}  // namespace onnxc::inline ir::builder
