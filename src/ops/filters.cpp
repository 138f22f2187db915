#include "ops/filters.h"

#include "ops/formulas.h"
#include "ops/window.h"

namespace onnxc {
namespace {

// The weights tell the rank of an unranked image.
Value image_of(const Node& node) {
  const Value weights = node.operand(1);
  if (!weights.type().is_ranked_tensor()) return node.input(0, kFloats);
  return node.input_of_rank(0, weights.rank(), kFloats);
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

ImageAndFilters image_and_filters(const Node& node) {
  const Value x = image_of(node);
  node.expect_rank_at_least(x, 3);
  const Value weights = node.input_of_rank(1, x.rank());
  node.expect_same_dtype(x, weights);
  check_kernel_shape(node, weights);
  return {x, weights};
}

Value bias_input(const Node& node, int index, Value x, Dim filters) {
  const Value bias = node.input_of_rank(index, 1);
  node.expect_same_dtype(x, bias);
  node.require(equal(bias.dim(0), filters), Kind::ShapeMismatch,
               "there are {} biases for {} filters", bias.dim(0), filters);
  return widen(bias);
}

}  // namespace onnxc
