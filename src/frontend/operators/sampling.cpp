// Operators that read an image at positions that are data themselves.
#include <fmt/core.h>

#include "frontend/operators/families.h"
#include "frontend/operators/shared/formulas.h"
#include "frontend/operators/shared/interpolation.h"
#include "frontend/operators/shared/window.h"
#include "ir/library/library.h"

namespace onnxc::frontend {
namespace {

// One spatial axis of a GridSample's image.
struct GridAxis {
  Dim extent;
  bool align_corners;
  std::string_view padding;

  // -1 and 1 are the centres of the outermost pixels, or else their outer edges.
  Value positions(Value coordinates) const {
    const Value at = align_corners ? (coordinates + 1) / 2 * dim_like(coordinates, extent - 1)
                                   : (((coordinates + 1) * dim_like(coordinates, extent)) - 1) / 2;
    // Farther out nothing changes, and an infinity would have no weights.
    return padding == "reflection" ? at : minimum(maximum(at, -2), dim_like(at, extent + 1));
  }

  // The pixels that stand in for those at `indices`.
  Value inside(Value indices) const {
    if (padding != "reflection") return clamp_indices(indices, extent);
    const int64_t repeated = align_corners ? 0 : 1;  // Whether a mirror doubles the pixel at it.
    const Value period = dim_like(indices, 2 * (extent - 1 + repeated));
    const Value mirrored = maximum(indices, dim_like(indices, -repeated) - indices);
    const Value place = binary(BinaryOp::Remainder, mirrored, period);
    return clamp_indices(minimum(place, period - dim_like(indices, repeated) - place), extent);
  }
};

Value grid_sample(Node& node) {
  const Value x = node.input(0);
  node.expect_rank_at_least(x, 3);
  const int rank = x.rank() - 2;
  const Value grid = widen(node.input_of_rank(1, x.rank(), kFloats));
  node.require(equal(grid.dim(0), x.dim(0)) && equal(grid.dim(-1), rank), Kind::ShapeMismatch,
               "the grid for {} must have its batch size and {} coordinates, but is {}", x, rank,
               grid);
  const std::string_view mode =
      node.choice("mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"});
  const std::string_view padding = node.choice("padding_mode", {"zeros", "border", "reflection"});

  Shape shape = {x.dim(0), 1};
  shape.insert(shape.end(), grid.shape().begin() + 1, grid.shape().end() - 1);
  Axes follows = {0, 1};
  follows.resize(x.rank(), kIndexed);
  Values nearest;
  Value visible = scalar(node.graph(), DType::Bool, 1);
  std::vector<Taps> taps;
  for (int i = 0; i < rank; ++i) {
    const GridAxis axis = {x.dim(2 + i), node.flag("align_corners"), padding};
    // Coordinates begin with the innermost axis.
    const Value at = axis.positions(reshape(slice(grid, -1, rank - 1 - i, 1), shape));
    if (mode == "nearest") {
      const Value indices = cast(unary(UnaryOp::Round, at), DType::I64);
      visible = visible & is_inside(indices, axis.extent);
      nearest.push_back(axis.inside(indices));
    } else {
      const Taps around = taps_around(at, {.cubic = mode.ends_with("cubic")});
      taps.push_back(padding == "zeros" ? drop_outside(around, axis.extent)
                                        : Taps{axis.inside(around.indices), around.weights});
    }
  }
  shape[1] = x.dim(1);
  if (mode != "nearest")
    return cast(interpolate(to_real(node.input(0, kNumbersAndBools)), follows, taps, shape),
                x.dtype());
  const Value y = gather(x, follows, nearest, shape);
  if (padding != "zeros") return y;
  return select(visible, y, zero_like(x));
}

Value affine_grid(Node& node) {
  const Value theta = node.input_of_rank(0, 3, kFloats);
  const Dim rows = theta.dim(1);
  const Shape size = rows == 2 || rows == 3
                         ? sizes_input(node, 1, "size", static_cast<int>(rows.constant()) + 2)
                         : node.extents(1);
  const int rank = static_cast<int>(size.size()) - 2;
  if (rank != 2 && rank != 3) {
    throw Error(Kind::ShapeMismatch,
                fmt::format("input 'size' has {} values, but must have 4 or 5", size.size()));
  }
  node.require(equal(theta.dim(0), size[0]) && equal(rows, rank) && equal(theta.dim(2), rank + 1),
               Kind::ShapeMismatch, "images of {} call for matrices of {}, not {}", size,
               Shape{size[0], rank, rank + 1}, theta);

  Shape column_shape(rank + 2, 1);
  column_shape.front() = theta.dim(0);
  column_shape.back() = rank;
  const auto column = [&](int i) { return reshape(slice(widen(theta), 2, i, 1), column_shape); };
  Value grid = column(rank);
  for (int i = 0; i < rank; ++i) {
    const Dim extent = size[2 + i];
    const Value at = cast(iota(node.graph(), extent), grid.dtype());
    const Dim span = node.flag("align_corners") ? max(extent - 1, 1) : extent;
    const Value coordinates = ((2 * at) - dim_like(at, extent - 1)) / dim_like(at, span);
    grid = grid + (column(rank - 1 - i) * along_axis(coordinates, 1 + i, rank + 2));
  }
  return cast(grid, theta.dtype());
}

// Input `index` of a DeformConv, which must be [n, channels, places...].
Value per_place_input(const Node& node, int index, Value x, Dim channels, const Shape& places) {
  return parameter_of_shape(node, index, joined({x.dim(0), channels}, places));
}

// What each tap of a DeformConv sees: [n, offset groups, channels in each, taps..., places...].
Value deformed_patches(const Node& node, Value x, const SlidingWindow& sliding) {
  Graph& graph = node.graph();
  const Window& window = sliding.window;
  const int rank = x.rank() - 2;
  const Dim groups = node.positive("offset_group", 1);
  node.require(divides(groups, x.dim(1)), Kind::ShapeMismatch,
               "{} channels cannot be divided into {} offset groups", x.dim(1), groups);
  const Dim all_taps = groups * product(window.sizes);
  Shape shape = joined(joined({x.dim(0), groups, 1}, window.sizes), sliding.result);

  const Value offsets = per_place_input(node, 2, x, all_taps * rank, sliding.result);
  std::vector<Taps> taps;
  for (int i = 0; i < rank; ++i) {
    const Value regular = (iota(graph, shape, 3 + i) * dim_value(graph, window.dilations[i])) +
                          (iota(graph, shape, 3 + rank + i) * dim_value(graph, window.strides[i])) -
                          dim_value(graph, window.before[i]);
    const Value at =
        cast(regular, offsets.dtype()) + reshape(slice(offsets, 1, i, all_taps, rank), shape);
    taps.push_back(drop_outside(taps_around(at, {}), x.dim(2 + i)));
  }
  Value mask = scalar_like(offsets, 1);
  if (node.has_input(4))
    mask = reshape(per_place_input(node, 4, x, all_taps, sliding.result), shape);

  shape[2] = x.dim(1) / groups;
  Shape image = x.shape();
  image[1] = shape[2];
  image.insert(image.begin() + 1, groups);
  Axes follows = {0, 1, 2};
  follows.resize(image.size(), kIndexed);
  return interpolate(reshape(widen(x), image), follows, taps, shape) * mask;
}

Value deform_conv(Node& node) {
  const auto [x, weights] = image_and_filters(node);
  const Dim groups = node.positive("group", 1);
  const Dim filters = weights.dim(0);
  node.require(equal(x.dim(1), weights.dim(1) * groups) && divides(groups, filters),
               Kind::ShapeMismatch, "the weights {} do not fit {} in {} groups", weights, x,
               groups);
  const SlidingWindow sliding = slide_window(node, x, spatial_dims(weights), Surplus::AtEnd);
  const Dim depth = weights.dim(1) * product(sliding.window.sizes);
  const Value patches = reshape(deformed_patches(node, x, sliding),
                                {x.dim(0), groups, depth, product(sliding.result)});
  const Shape shape = joined({x.dim(0), filters}, sliding.result);
  Value y =
      reshape(matmul(reshape(widen(weights), {groups, filters / groups, depth}), patches), shape);
  if (node.has_input(3)) y = y + along_axis(bias_input(node, 3, x, filters), 1, y.rank());
  return cast(y, x.dtype());
}

// Input 1, widened: a row of `columns` for each ROI of `x`.
Value rois_input(const Node& node, Value x, int columns) {
  const Value rois = node.input_of_rank(1, 2);
  node.expect_same_dtype(x, rois);
  node.require(equal(rois.dim(1), columns), Kind::ShapeMismatch,
               "each ROI must have {} values, but they are {}", columns, rois);
  return widen(rois);
}

Value roi_align(Node& node) {
  const Value x = node.input_of_rank(0, 4, kFloats);
  const Value boxes = rois_input(node, x, 4) * node.number("spatial_scale", 1);
  const Value images = list_input(node, 2, "batch_indices", boxes.dim(0), kIndices);
  const bool half_pixel =
      node.opset() >= 16 && node.choice("coordinate_transformation_mode",
                                        {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const Attributes attributes = {
      attribute("height", node.positive("output_height", 1)),
      attribute("width", node.positive("output_width", 1)),
      attribute("samples", node.integer("sampling_ratio", 0)),
      attribute("half_pixel", half_pixel ? 1 : 0),
      attribute("max", node.choice("mode", {"avg", "max"}) == "max" ? 1 : 0)};
  const Values operands = {widen(x), boxes, cast(images, DType::I64)};
  return cast(call_library(node.graph(), "roi_align", operands, attributes)[0], x.dtype());
}

Value max_roi_pool(Node& node) {
  const Value x = node.input_of_rank(0, 4, kFloats);
  const Value rois = rois_input(node, x, 5);
  if (node.integers("pooled_shape").empty()) Node::reject("pooled_shape", "must not be empty");
  const Integers pooled = window_attribute(node, "pooled_shape", 2, 1);
  const Values operands = {widen(x), slice(rois, 1, 1, 4) * node.number("spatial_scale", 1),
                           cast(squeeze(slice(rois, 1, 0, 1), {1}), DType::I64)};
  const Attributes attributes = {attribute("height", pooled[0]), attribute("width", pooled[1])};
  return cast(call_library(node.graph(), "roi_max", operands, attributes)[0], x.dtype());
}

}  // namespace

constexpr Family kSamplingOperators = {
    {"AffineGrid", 20, 2, 2, affine_grid}, {"DeformConv", 19, 3, 5, deform_conv},
    {"GridSample", 16, 2, 2, grid_sample}, {"MaxRoiPool", 1, 2, 2, max_roi_pool},
    {"RoiAlign", 10, 3, 3, roi_align},
};

}  // namespace onnxc::frontend
