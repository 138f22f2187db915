#include "frontend/operators/shared/filters.h"

#include "frontend/operators/shared/formulas.h"
#include "frontend/operators/shared/window.h"

namespace onnxc::frontend {
namespace {

// The weights tell the rank of an unranked image.
Value image_of(const Node& node, Value weights, TypeSet types) {
  if (!weights.type().is_ranked_tensor()) return node.input(0, types);
  return node.input_of_rank(0, weights.rank(), types);
}

void check_kernel_shape(const Node& node, Value weights) {
  if (node.integers("kernel_shape", {}).empty()) return;
  const Shape sizes = spatial_dims(weights);
  const Shape stated = to_shape(window_attribute(node, "kernel_shape", sizes.size(), 1));
  for (size_t i = 0; i < sizes.size(); ++i) {
    node.require(equal(sizes[i], stated[i]), Kind::ShapeMismatch,
                 "attribute 'kernel_shape' is {}, but the weights are {}", stated, weights);
  }
}

}  // namespace

ImageAndFilters image_and_filters(const Node& node, int weights_index, TypeSet types) {
  const Value x = image_of(node, node.operand(weights_index), types);
  node.expect_rank_at_least(x, 3);
  const Value weights = node.input_of_rank(weights_index, x.rank(), types);
  if (is_float(x.dtype())) node.expect_same_dtype(x, weights);
  check_kernel_shape(node, weights);
  return {x, weights};
}

Value apply_filters(const Node& node, Value x, Value weights) {
  const Shape sizes = spatial_dims(weights);
  const SlidingWindow sliding = slide_window(node, x, sizes, Surplus::AtEnd);
  for (int i = 0; i < std::ssize(sizes); ++i) {
    node.require(at_least(sliding.result[i], 1) || equal(x.dim(i + 2), 0), Kind::ShapeMismatch,
                 "{} is too small for filters of {}", x, sizes);
  }
  return convolution(widen(x), widen(weights), sliding.window, node.positive("group", 1),
                     sliding.result);
}

Value bias_input(const Node& node, int index, Value x, Dim filters) {
  const Value bias = node.input_of_rank(index, 1);
  node.expect_same_dtype(x, bias);
  node.require(equal(bias.dim(0), filters), Kind::ShapeMismatch,
               "there are {} biases for {} filters", bias.dim(0), filters);
  return widen(bias);
}

}  // namespace onnxc::frontend
