// Reads a tensor between its elements, as weighted sums of gathers.
//
// Indices and weights stand in tables of their own, which are computed once for all channels, and
// at compile time where the positions are constant.
#pragma once

#include <span>

#include "frontend/importer/node.h"

namespace onnxc::frontend {

// The elements along one axis that contribute to each position. Both tables have an axis of taps,
// and then the axes of the positions.
struct Taps {
  Value indices;  // i64
  Value weights;
};

struct Filter {
  bool cubic = false;
  double cubic_coefficient = -0.75;

  int reach() const { return cubic ? 2 : 1; }  // From this distance on, weights are 0.
};

// Indices may lie outside of the axis.
Taps taps_around(Value positions, const Filter& filter);
// The same for a filter that is made wider by 1 / `scale`, so that it has this `reach`.
Taps taps_around(Value positions, const Filter& filter, Value scale, Dim reach);

Value is_inside(Value indices, Dim extent);
Value clamp_indices(Value indices, Dim extent);
// Takes the weight from the taps outside of the axis, and clamps their indices.
Taps drop_outside(const Taps& taps, Dim extent);

// As `gather`, with taps for each index operand; their number must be constant. A tap without
// weight contributes nothing, even if its element is not finite.
Value interpolate(Value data, const Axes& follows, std::span<const Taps> taps, const Shape& shape);

// The same along one axis, with any number of taps. The positions are a vector.
Value interpolate_along(Value data, int axis, const Taps& taps);

}  // namespace onnxc::frontend
