// The operands that all kinds of convolution share.
#pragma once

#include "ops/node.h"

namespace onnxc {

struct ImageAndFilters {
  Value x;
  Value weights;
};

// Inputs 0 and 1: floats of one type and one rank, with filters that match "kernel_shape".
ImageAndFilters image_and_filters(const Node& node);

// Input `index`, widened: a bias of the type of `x` for each of `filters`.
Value bias_input(const Node& node, int index, Value x, Dim filters);

}  // namespace onnxc
