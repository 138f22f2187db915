// The operands that all kinds of convolution share.
#pragma once

#include "frontend/importer/node.h"

namespace onnxc::frontend {

struct ImageAndFilters {
  Value x;
  Value weights;
};

// Of one rank and, if they are floats, of one type, with filters that match "kernel_shape".
ImageAndFilters image_and_filters(const Node& node, int weights_index = 1, TypeSet types = kFloats);

// The convolution that the attributes of Conv describe, widened.
Value apply_filters(const Node& node, Value x, Value weights);

// Input `index`, widened: a bias of the type of `x` for each of `filters`.
Value bias_input(const Node& node, int index, Value x, Dim filters);

}  // namespace onnxc::frontend
