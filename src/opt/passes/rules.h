// The rules of `simplify`. Each is described where it is defined.
#pragma once

#include <optional>

#include "opt/passes/rewrite.h"

namespace onnxc::opt::rules {

// constant_rules.cpp
std::optional<Value> fold_constant(Value value, const RewriteContext& context);
std::optional<Value> shrink_uniform_constant(Value value, const RewriteContext& context);
std::optional<Value> view_uniform_value(Value value, const RewriteContext& context);

// view_rules.cpp
std::optional<Value> drop_identity(Value value, const RewriteContext& context);
std::optional<Value> merge_views(Value value, const RewriteContext& context);
std::optional<Value> transpose_to_reshape(Value value, const RewriteContext& context);
std::optional<Value> transpose_without_merging_axes(Value value, const RewriteContext& context);
std::optional<Value> slice_one_part(Value value, const RewriteContext& context);

// indexing_rules.cpp
std::optional<Value> gather_to_slice(Value value, const RewriteContext& context);
std::optional<Value> scatter_to_concat(Value value, const RewriteContext& context);

// elementwise_rules.cpp
std::optional<Value> broadcast_implicitly(Value value, const RewriteContext& context);
std::optional<Value> move_constant_right(Value value, const RewriteContext& context);
std::optional<Value> drop_neutral_operand(Value value, const RewriteContext& context);
std::optional<Value> expand_power(Value value, const RewriteContext& context);
std::optional<Value> multiply_by_reciprocal(Value value, const RewriteContext& context);
std::optional<Value> merge_scalars(Value value, const RewriteContext& context);
std::optional<Value> centre_accurately(Value value, const RewriteContext& context);
std::optional<Value> shorten_casts(Value value, const RewriteContext& context);
std::optional<Value> decide_select(Value value, const RewriteContext& context);

// epilogue_rules.cpp
std::optional<Value> hoist_above_views(Value value, const RewriteContext& context);
std::optional<Value> cancel_surrounding_reshapes(Value value, const RewriteContext& context);

// contraction_rules.cpp
std::optional<Value> fold_scale_into_weights(Value value, const RewriteContext& context);
std::optional<Value> merge_biases(Value value, const RewriteContext& context);
std::optional<Value> fold_pad_into_window(Value value, const RewriteContext& context);

// branch_rules.cpp
std::optional<Value> merge_parallel_convolutions(Value value, const RewriteContext& context);

}  // namespace onnxc::opt::rules
