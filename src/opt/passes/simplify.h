// The simplifier: constant folding, algebra, and the elimination of dead code and of common
// subexpressions.
#pragma once

#include <memory>
#include <optional>

#include "opt/passes/rewrite.h"

namespace onnxc::opt {

// Brings a graph to its normal form: no dead or repeated work, small constants folded, views
// merged, and dimensions resolved by every guarded equality.
//
//   t = transpose x [1,0]; u = transpose t [1,0]; y = power u 2   ->   y = multiply x x
//
// Large constants are not folded. They stay as primitives over the mapped weights, and are computed
// once, while the program is written.
std::unique_ptr<Graph> simplify(Graph& graph);

// Each rule is described where it is defined. Their order is in simplify.cpp.
namespace rules {

using Signature = std::optional<Value>(Value value, const RewriteContext& context);

// constant_rules.cpp
Signature fold_constant;
Signature shrink_uniform_constant;
Signature view_uniform_value;

// view_rules.cpp
Signature drop_identity;
Signature merge_views;
Signature transpose_to_reshape;
Signature transpose_without_merging_axes;
Signature slice_one_part;

// indexing_rules.cpp
Signature gather_to_slice;
Signature scatter_to_concat;

// elementwise_rules.cpp
Signature broadcast_implicitly;
Signature move_constant_right;
Signature drop_neutral_operand;
Signature expand_power;
Signature multiply_by_reciprocal;
Signature merge_scalars;
Signature centre_accurately;
Signature shorten_casts;
Signature decide_select;

// epilogue_rules.cpp
Signature hoist_above_views;
Signature cancel_surrounding_reshapes;

// contraction_rules.cpp
Signature fold_scale_into_weights;
Signature merge_biases;
Signature fold_pad_into_window;

// quantise.cpp
Signature raise_quantised_weights;

// reparameterisation_rules.cpp
Signature merge_parallel_convolutions;

}  // namespace rules
}  // namespace onnxc::opt
