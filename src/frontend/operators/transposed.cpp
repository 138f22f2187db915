// Operators that spread their input over a larger image: the inverses of sliding windows.
#include "frontend/operators/families.h"
#include "frontend/operators/shared/filters.h"
#include "frontend/operators/shared/formulas.h"
#include "frontend/operators/shared/lists.h"
#include "frontend/operators/shared/positions.h"
#include "frontend/operators/shared/transposed_convolution.h"
#include "frontend/operators/shared/window.h"

namespace onnxc::frontend {
namespace {

// Some exporters write the batch and the channels too.
Integers stated_output_shape(const Node& node, size_t rank) {
  const size_t count = node.integers("output_shape", {}).size();
  if (count == 0) return {};
  const Integers shape =
      window_attribute(node, "output_shape", count == rank + 2 ? count : rank, 0);
  return {shape.end() - static_cast<int>(rank), shape.end()};
}

std::vector<SpreadAxis> spread_axes(const Node& node, Value x, const Shape& kernel) {
  const size_t rank = kernel.size();
  const std::string_view auto_pad =
      node.choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", ""});
  const Integers pads =
      auto_pad == "VALID" ? Integers(2 * rank) : window_attribute(node, "pads", 2 * rank, 0);
  const Integers strides = window_attribute(node, "strides", rank, 1);
  const Integers dilations = window_attribute(node, "dilations", rank, 1);
  const Integers extra = window_attribute(node, "output_padding", rank, 0);
  const Integers stated = stated_output_shape(node, rank);
  std::vector<SpreadAxis> axes;
  for (size_t i = 0; i < rank; ++i) {
    const Dim extent = x.shape()[i + 2];
    const Dim whole = ((extent - 1) * strides[i]) + ((kernel[i] - 1) * dilations[i]) + 1 + extra[i];
    SpreadAxis axis = {strides[i], dilations[i], pads[i], whole - pads[i] - pads[rank + i]};
    if (!stated.empty() || auto_pad.starts_with("SAME")) {
      const Dim total = max(whole - (stated.empty() ? extent * strides[i] : stated[i]), 0);
      axis.before = (auto_pad == "SAME_UPPER" ? total : total + 1) / 2;
      axis.size = stated.empty() ? whole - total : stated[i];
    }
    node.require(at_least(kernel[i], 1), Kind::ShapeMismatch, "filters of {} are empty", kernel);
    node.require(at_least(axis.size, 0), Kind::ShapeMismatch,
                 "the padding along axis {} is more than the {} elements that {} spreads to",
                 static_cast<int64_t>(i) + 2, whole, x);
    axes.push_back(axis);
  }
  return axes;
}

Value conv_transpose(Node& node) {
  const auto [x, weights] = image_and_filters(node);
  const int64_t groups = node.positive("group", 1);
  const Dim channels = weights.dim(0);
  node.require(equal(x.dim(1), channels), Kind::ShapeMismatch,
               "{} has {} channels, but the weights {} are for {}", x, x.dim(1), weights, channels);
  node.require(divides(groups, channels), Kind::ShapeMismatch,
               "{} channels cannot be divided into {} groups", channels, groups);
  const std::vector<SpreadAxis> axes = spread_axes(node, x, spatial_dims(weights));
  const Value bias = node.has_input(2) ? bias_input(node, 2, x, weights.dim(1) * groups) : Value();
  return cast(transposed_convolution(widen(x), widen(weights), bias, groups, axes), x.dtype());
}

Value col2im(Node& node) {
  Graph& graph = node.graph();
  const Value columns = node.input_of_rank(0, 3, kNumbers);
  const Shape image = node.extents(1);
  const int rank = static_cast<int>(image.size());
  const Shape block = sizes_input(node, 2, "block_shape", rank);
  node.require(at_least(product(block), 1) && divides(product(block), columns.dim(1)),
               Kind::ShapeMismatch, "{} does not hold whole blocks of {}", columns, block);
  const Shape planes = {columns.dim(0), columns.dim(1) / product(block)};
  const Value zero = scalar_like(widen(columns), 0);
  const auto [window, after, places] =
      slide_window(node, full(zero, joined(planes, image)), block, Surplus::AtEnd);
  node.require(equal(product(places), columns.dim(2)), Kind::ShapeMismatch,
               "an image of {} has {} blocks, but {} holds {}", image, product(places), columns,
               columns.dim(2));

  const Shape shape = joined(joined(planes, block), places);
  Shape padded = planes;
  Axes follows = {0, 1};
  Values indices;
  for (int i = 0; i < rank; ++i) {
    padded.push_back(window.before[i] + image[i] + after[i]);
    follows.push_back(kIndexed);
    indices.push_back((iota(graph, shape, 2 + i) * dim_value(graph, window.dilations[i])) +
                      (iota(graph, shape, 2 + rank + i) * dim_value(graph, window.strides[i])));
  }
  Value y =
      scatter(full(zero, padded), follows, indices, reshape(widen(columns), shape), Combiner::Add);
  for (int i = 0; i < rank; ++i) y = slice(y, 2 + i, window.before[i], image[i]);
  return cast(y, columns.dtype());
}

Shape unpooled_shape(const Node& node, Value x) {
  if (node.has_input(2)) return sizes_input(node, 2, "output_shape", x.rank());
  const Shape kernel = to_shape(window_attribute(node, "kernel_shape", x.rank() - 2, 1));
  Shape shape = {x.dim(0), x.dim(1)};
  for (const SpreadAxis& axis : spread_axes(node, x, kernel)) shape.push_back(axis.size);
  return shape;
}

Value max_unpool(Node& node) {
  const int rank = static_cast<int>(node.integers("kernel_shape").size()) + 2;
  const Value x = node.input_of_rank(0, rank, kFloats);
  const Value given = node.input_of_rank(1, rank, kIndices);
  for (int axis = 0; axis < rank; ++axis) {
    node.require(equal(given.dim(axis), x.dim(axis)), Kind::ShapeMismatch,
                 "the indices {} must have the shape of {}", given, x);
  }
  const Shape shape = unpooled_shape(node, x);
  const Dim count = product(x.shape());
  const Value indices = reshape(given, {count});
  const Dim lowest = node.dim_of(reshape(reduce_min(indices, {0}), {}));
  node.require(at_least(lowest, 0), Kind::IndexOutOfRange, "index {} is negative", lowest);
  return reshape(scatter(full(scalar_like(x, 0), {product(shape)}), {kIndexed}, {&indices, 1},
                         reshape(x, {count}), Combiner::Replace),
                 shape);
}

constexpr Operator kOperators[] = {
    {"Col2Im", 18, 3, 3, col2im},
    {"ConvTranspose", 1, 2, 3, conv_transpose},
    {"MaxUnpool", 9, 2, 3, max_unpool},
};

}  // namespace

std::span<const Operator> transposed_operators() { return kOperators; }

}  // namespace onnxc::frontend
