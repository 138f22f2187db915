#include "opt/passes/simplify.h"

namespace onnxc::opt {

std::unique_ptr<Graph> simplify(Graph& graph) {
  const std::vector<Rule> table = {
      rules::drop_identity,
      // Before folding, which would have to expand the broadcasts.
      rules::view_uniform_value,
      rules::broadcast_implicitly,
      rules::fold_constant,
      rules::shrink_uniform_constant,

      rules::merge_views,
      rules::transpose_to_reshape,
      rules::transpose_without_merging_axes,
      rules::slice_one_part,
      rules::gather_to_slice,
      rules::scatter_to_concat,

      rules::move_constant_right,  // The rules below look for constants only there.
      rules::drop_neutral_operand,
      rules::expand_power,
      rules::multiply_by_reciprocal,
      rules::merge_scalars,
      rules::centre_accurately,
      rules::shorten_casts,
      rules::decide_select,
      rules::raise_quantised_weights,

      rules::hoist_above_views,
      rules::cancel_surrounding_reshapes,

      rules::fold_scale_into_weights,
      rules::merge_biases,
      rules::merge_parallel_convolutions,
      rules::fold_pad_into_window,
  };
  return rewrite(graph, table);
}

}  // namespace onnxc::opt
