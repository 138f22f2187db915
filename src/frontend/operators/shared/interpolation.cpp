#include "frontend/operators/shared/interpolation.h"

#include <fmt/core.h>

#include "frontend/operators/shared/formulas.h"

namespace onnxc::frontend {
namespace {

constexpr int64_t kMaxUnrolledTaps = 8;
constexpr int64_t kMaxGathers = 1024;

// The cubic is Keys' convolution kernel.
Value weight_at(Value distance, const Filter& filter) {
  if (!filter.cubic) return maximum(1 - distance, 0);
  const double a = filter.cubic_coefficient;
  const Value d = minimum(distance, 2);
  const Value inner = ((((a + 2) * d) - (a + 3)) * d * d) + 1;
  const Value outer = a * (d - 1) * (d - 2) * (d - 2);
  return select(d < 1, inner, outer);
}

Value weighted(Value elements, Value weights) {
  const Value zero = scalar_like(elements, 0);
  const Value factors = cast(weights, elements.dtype());
  return select(is_equal(factors, zero), zero, elements * factors);
}

Value row_of(Value table, int64_t tap) { return squeeze(slice(table, 0, tap, 1), {0}); }

// `indices` has the choices that are made already. Each call makes one more.
Value sum_over_taps(Value data, const Axes& follows, std::span<const Taps> taps, const Shape& shape,
                    Values& indices) {
  if (indices.size() == taps.size()) return gather(data, follows, indices, shape);
  const Taps& next = taps[indices.size()];
  Value sum;
  for (int64_t tap = 0; tap < next.indices.dim(0).constant(); ++tap) {
    indices.push_back(row_of(next.indices, tap));
    const Value elements = sum_over_taps(data, follows, taps, shape, indices);
    const Value term = weighted(elements, row_of(next.weights, tap));
    sum = sum ? sum + term : term;
    indices.pop_back();
  }
  return sum;
}

}  // namespace

Taps taps_around(Value positions, const Filter& filter) {
  return taps_around(positions, filter, scalar_like(positions, 1), filter.reach());
}

Taps taps_around(Value positions, const Filter& filter, Value scale, Dim reach) {
  Graph& graph = positions.graph();
  const Value steps = iota(graph, 2 * reach) - dim_value(graph, reach - 1);
  const Value offsets = along_axis(steps, 0, positions.rank() + 1);
  const Value below = floor(positions);
  const Value distances = abs(positions - below - cast(offsets, positions.dtype()));
  return {cast(below, DType::I64) + offsets, weight_at(distances * scale, filter)};
}

Value is_inside(Value indices, Dim extent) {
  return (indices >= 0) & (indices < dim_like(indices, extent));
}

Value clamp_indices(Value indices, Dim extent) {
  return maximum(minimum(indices, dim_like(indices, extent - 1)), 0);
}

Taps drop_outside(const Taps& taps, Dim extent) {
  return {clamp_indices(taps.indices, extent),
          select(is_inside(taps.indices, extent), taps.weights, scalar_like(taps.weights, 0))};
}

Value interpolate(Value data, const Axes& follows, std::span<const Taps> taps, const Shape& shape) {
  int64_t gathers = 1;
  for (const Taps& axis : taps) {
    gathers *= axis.indices.dim(0).constant();
    if (gathers > kMaxGathers) {
      throw Error(
          Kind::LimitExceeded,
          fmt::format("interpolating along {} axes reads more than {} elements for each one",
                      taps.size(), kMaxGathers));
    }
  }
  Values indices;
  return sum_over_taps(data, follows, taps, shape, indices);
}

Value interpolate_along(Value data, int axis, const Taps& taps) {
  const Dim count = taps.indices.dim(0);
  Shape shape = data.shape();
  shape[axis] = taps.indices.dim(1);
  Shape table_shape(shape.size() + 1, 1);
  if (count.is_constant() && count.constant() <= kMaxUnrolledTaps) {
    table_shape[0] = count;
    table_shape[axis + 1] = shape[axis];
    const Taps aligned = {reshape(taps.indices, table_shape), reshape(taps.weights, table_shape)};
    Axes follows = axis_range(0, data.rank());
    follows[axis] = kIndexed;
    return interpolate(data, follows, {&aligned, 1}, shape);
  }
  table_shape[axis] = count;
  table_shape[axis + 1] = shape[axis];
  const Value terms = weighted(take(data, taps.indices, axis), reshape(taps.weights, table_shape));
  return reshape(reduce_sum(terms, {axis}), shape);
}

}  // namespace onnxc::frontend
