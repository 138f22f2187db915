// The attributes that convolutions and pools share: strides, dilations, pads, auto_pad, ceil_mode.
#pragma once

#include <string_view>

#include "frontend/importer/node.h"

namespace onnxc::frontend {

struct SlidingWindow {
  Window window;
  Shape after;   // The padding. With ceil_mode the last window may reach beyond it.
  Shape result;  // The number of places along each spatial axis.
};

// `count` integers from attribute `name`, none below `least`, which is also the default.
Integers window_attribute(const Node& node, std::string_view name, size_t count, int64_t least);

Shape spatial_dims(Value x);  // All but the first two.
Shape joined(Shape front, const Shape& back);

// With auto_pad, windows that are narrower than their stride may need less than the whole input.
// A convolution leaves out its end; a pool leaves out both ends, as negative padding.
// A pool also has one window for an input that is smaller than the window by less than a stride.
enum class Surplus : uint8_t { AtEnd, AtBothEnds };

// For a window of `sizes` over the spatial axes of `x`.
SlidingWindow slide_window(const Node& node, Value x, const Shape& sizes, Surplus surplus);

// ---- The operands of all kinds of convolution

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
