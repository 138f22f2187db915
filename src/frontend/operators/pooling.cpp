// Pools, over a sliding window or over whole images.
#include "frontend/operators/families.h"
#include "frontend/operators/shared/formulas.h"
#include "frontend/operators/shared/quantized.h"
#include "frontend/operators/shared/window.h"

namespace onnxc::frontend {
namespace {

struct Pool {
  Value x;
  SlidingWindow sliding;

  Value reduce(Combiner combiner, Value operand) const {
    return window_reduce(combiner, operand, sliding.window, sliding.result);
  }
};

Value image_input(const Node& node, TypeSet types) {
  const size_t rank = node.integers("kernel_shape").size();
  if (rank == 0) Node::reject("kernel_shape", "must not be empty");
  return node.input_of_rank(0, static_cast<int>(rank) + 2, types);
}

Pool pool_of(const Node& node, Value x) {
  const Shape sizes = to_shape(window_attribute(node, "kernel_shape", x.rank() - 2, 1));
  return {x, slide_window(node, x, sizes, Surplus::AtBothEnds)};
}

// For each window, the row-major position in its image of the first element that is its maximum.
// The work has an axis for each of the result, and then one for each of the window.
Value positions_of_maxima(const Pool& pool, Value maxima) {
  Graph& graph = maxima.graph();
  const Window& window = pool.sliding.window;
  const int rank = maxima.rank();
  const Shape shape = joined(maxima.shape(), window.sizes);
  const Axes taps = axis_range(rank, static_cast<int>(shape.size()));
  const auto number = [&](Dim dim) { return dim_value(graph, dim); };

  Axes follows = {0, 1};
  Values coordinates;
  Value inside = scalar(graph, DType::Bool, 1);
  Value position = number(0);
  for (int i = 0; i < rank - 2; ++i) {
    const Value extent = number(pool.x.dim(i + 2));
    const Value at = (iota(graph, shape, i + 2) * number(window.strides[i])) +
                     (iota(graph, shape, taps[i]) * number(window.dilations[i])) -
                     number(window.before[i]);
    inside = inside & (at >= 0) & (at < extent);
    position = (position * extent) + at;
    follows.push_back(kIndexed);
    coordinates.push_back(minimum(maximum(at, 0), extent - 1));
  }
  const Value elements = gather(pool.x, follows, coordinates, shape);
  const Value hit = inside & (is_equal(elements, unsqueeze(maxima, taps)) | is_nan(elements));
  const Value nowhere = number(product(spatial_dims(pool.x)));
  return squeeze(reduce_min(select(hit, position, nowhere), taps), taps);
}

Value to_column_major(Value position, const Shape& extents) {
  Value result = scalar_like(position, 0);
  for (auto dim = extents.rbegin(); dim != extents.rend(); ++dim) {
    const Value extent = dim_like(position, *dim);
    result = (result * extent) + binary(BinaryOp::Remainder, position, extent);
    position = position / extent;
  }
  return result;
}

Values max_pool(Node& node) {
  const Pool pool = pool_of(node, image_input(node, kNumbers));
  const Value y = pool.reduce(Combiner::Max, pool.x);
  if (!node.wants(1)) return {y};
  const Shape extents = spatial_dims(pool.x);
  Value position = positions_of_maxima(pool, y);
  if (node.flag("storage_order")) position = to_column_major(position, extents);
  // Indices count through the whole input.
  const Value image = (iota(node.graph(), y.shape(), 0) * dim_like(position, y.dim(1))) +
                      iota(node.graph(), y.shape(), 1);
  return {y, (image * dim_like(position, product(extents))) + position};
}

// How many elements each window averages. What ceil_mode adds beyond the padding never counts.
Value window_counts(const Node& node, Pool pool, Value like) {
  Window& window = pool.sliding.window;
  Shape counted = {1, 1};
  bool all_alike = !node.flag("ceil_mode");
  Shape taps = window.sizes;
  for (size_t i = 0; i < window.sizes.size(); ++i) {
    const Dim extent = pool.x.shape()[i + 2];
    const Dim padding = window.before[i] + pool.sliding.after[i];
    if (node.flag("count_include_pad")) {
      counted.push_back(extent + padding);
      window.before[i] = 0;
    } else {
      counted.push_back(extent);
      all_alike = all_alike && padding == 0;
      if (window.strides[i] > 1) taps[i] = min(taps[i], ceil_divide(extent, window.dilations[i]));
    }
  }
  if (all_alike) return dim_like(like, product(taps));
  // A window that lies wholly in the padding gives 0.
  return maximum(pool.reduce(Combiner::Add, full(scalar_like(like, 1), counted)), 1);
}

Value window_averages(const Node& node, Value x) {
  const Pool pool = pool_of(node, x);
  const Value sums = pool.reduce(Combiner::Add, widen(pool.x));
  return cast(sums / window_counts(node, pool, sums), pool.x.dtype());
}

Value average_pool(Node& node) { return window_averages(node, image_input(node, kFloats)); }

template <class Sum>
Value lp_norm(const Node& node, Value x, const Sum& sum) {
  const double p = node.number("p", 2);
  if (!(p > 0)) Node::reject("p", "must be positive");
  const auto power = [](Value base, double exponent) {
    return binary(BinaryOp::Power, base, scalar_like(base, exponent));
  };
  // In float32, the tenth power of 10000 overflows.
  const Value terms = abs(cast(x, DType::F64));
  return cast(p == 2 ? sqrt(sum(terms * terms)) : power(sum(power(terms, p)), 1 / p), x.dtype());
}

Value lp_pool(Node& node) {
  const Pool pool = pool_of(node, image_input(node, kFloats));
  return lp_norm(node, pool.x, [&](Value terms) { return pool.reduce(Combiner::Add, terms); });
}

Axes spatial_axes(const Node& node, Value x) {
  node.expect_rank_at_least(x, 2);
  return axis_range(2, x.rank());
}

Value global_average_pool(Node& node) {
  const Value x = node.input(0, kFloats);
  return cast(mean_over(widen(x), spatial_axes(node, x)), x.dtype());
}

Value global_max_pool(Node& node) {
  const Value x = node.input(0, kFloats);
  return reduce_max(x, spatial_axes(node, x));
}

Value global_lp_pool(Node& node) {
  const Value x = node.input(0, kFloats);
  return lp_norm(node, x, [&](Value terms) { return reduce_sum(terms, spatial_axes(node, x)); });
}

Value qlinear_average_pool(Node& node) {
  const Value x = to_channels_first(node, image_input(node, kBytes));
  const Value y = window_averages(node, dequantized_by(node, x, 1));
  return from_channels_first(node, quantized_by(node, y, 3, x.dtype()));
}

// Whole steps add up without rounding, so they are scaled afterwards.
Value qlinear_global_average_pool(Node& node) {
  const Quantized x = {to_channels_first(node, node.input(0, kBytes))};
  const Value steps =
      mean_over(zero_point_adjusted(node, x, 2, DType::F32), spatial_axes(node, x.values));
  const Value y = steps * scale_of(node, x, 1);
  return from_channels_first(node, quantized_by(node, y, 3, x.values.dtype()));
}

}  // namespace

constexpr Family kPoolingOperators = {
    {"AveragePool", 1, 1, 1, average_pool},
    {"GlobalAveragePool", 1, 1, 1, global_average_pool},
    {"GlobalLpPool", 1, 1, 1, global_lp_pool},
    {"GlobalMaxPool", 1, 1, 1, global_max_pool},
    {"LpPool", 1, 1, 1, lp_pool},
    {"MaxPool", 1, 1, 1, max_pool},
    {"QLinearAveragePool", 1, 4, 5, qlinear_average_pool, kContribDomain},
    {"QLinearGlobalAveragePool", 1, 5, 5, qlinear_global_average_pool, kContribDomain},
};

}  // namespace onnxc::frontend
