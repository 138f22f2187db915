// Operators that spread their input over a larger image: the inverses of sliding windows.
#include "ops/families/families.h"
#include "ops/filters.h"
#include "ops/formulas.h"
#include "ops/lists.h"
#include "ops/positions.h"
#include "ops/window.h"

namespace onnxc {
namespace {

Shape joined(Shape front, const Shape& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

// Input position i and tap k meet at i * stride + k * dilation - before.
struct SpreadAxis {
  int64_t stride;
  int64_t dilation;
  Dim before;
  Dim size;  // Of the result.
};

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

// A transposed convolution as an ordinary one. The positions q * stride + phase of the result
// share the taps phase, phase + stride, ..., so each phase is a convolution over q with filters of
// its own. One convolution computes all phases as channels, which are then interleaved.
class SubPixelForm {
 public:
  SubPixelForm(std::vector<SpreadAxis> axes, const Shape& kernel) : axes_(std::move(axes)) {
    for (const SpreadAxis& axis : axes_) {
      const int64_t dilation = axis.stride == 1 ? axis.dilation : 1;
      const Dim span = ((kernel[phases_.size()] - 1) * (axis.dilation / dilation)) + 1;
      const Dim taps = ceil_divide(span, axis.stride);
      window_.sizes.push_back(taps);
      window_.strides.push_back(1);
      window_.dilations.push_back(dilation);
      window_.before.push_back(((taps - 1) * dilation) - (axis.before / axis.stride));
      places_.push_back(ceil_divide((axis.before % axis.stride) + axis.size, axis.stride));
      phases_.emplace_back(axis.stride);
    }
  }

  Dim phase_count() const { return product(phases_); }

  // [groups, c, m, kernel...] becomes [groups * phases * m, c, taps...].
  Value filters(Value weights) const {
    Shape split = {weights.dim(0), weights.dim(1), weights.dim(2)};
    Axes phase_axes;
    Axes tap_axes;
    for (int i = 0; i < rank(); ++i) {
      weights = filled_out(weights, i);
      split.insert(split.end(), {window_.sizes[i], phases_[i]});
      tap_axes.push_back(3 + (2 * i));
      phase_axes.push_back(4 + (2 * i));
    }
    weights = reshape(weights, split);
    for (const int axis : tap_axes)
      weights = slice(weights, axis, split[axis] - 1, split[axis], -1);
    Axes order = {0};
    order.insert(order.end(), phase_axes.begin(), phase_axes.end());
    order.insert(order.end(), {2, 1});
    order.insert(order.end(), tap_axes.begin(), tap_axes.end());
    return reshape(transpose(weights, order),
                   joined({split[0] * phase_count() * split[2], split[1]}, window_.sizes));
  }

  Value convolve(Value x, Value filters, int64_t groups) const {
    return convolution(x, filters, window_, groups, places_);
  }

  // [n, groups * phases * m, places...] becomes [n, groups * m, sizes...]. Channels are last on the
  // way, as convolutions have them, so that whole pixels move.
  Value interleave(Value y, Dim groups, Dim m) const {
    const Shape split = joined(joined({y.dim(0), groups}, phases_), joined({m}, places_));
    Axes order = {0};
    Shape merged = {y.dim(0)};
    for (int i = 0; i < rank(); ++i) {
      order.insert(order.end(), {3 + rank() + i, 2 + i});
      merged.push_back(places_[i] * phases_[i]);
    }
    order.insert(order.end(), {1, 2 + rank()});
    merged.push_back(groups * m);
    y = reshape(transpose(reshape(y, split), order), merged);
    for (int i = 0; i < rank(); ++i)
      y = slice(y, i + 1, axes_[i].before % axes_[i].stride, axes_[i].size);
    return move_axis(y, y.rank() - 1, 1);
  }

 private:
  int rank() const { return static_cast<int>(axes_.size()); }

  // Zeros for the dilation that the window does not have, and up to a whole number of taps.
  Value filled_out(Value weights, int i) const {
    const int axis = 3 + i;
    const int64_t spacing = axes_[i].dilation / window_.dilations[i];
    Shape spaced = weights.shape();
    spaced[axis] = spaced[axis] * spacing;
    if (spacing > 1)
      weights = reshape(with_length(unsqueeze(weights, {axis + 1}), axis + 1, spacing), spaced);
    return with_length(weights, axis, window_.sizes[i] * phases_[i]);
  }

  std::vector<SpreadAxis> axes_;
  Window window_;
  Shape places_;
  Shape phases_;
};

// All channels of `x`, `count` times over.
Value repeat_channels(Value x, Dim count) {
  const int last = x.rank() - 1;
  const Value pixels = move_axis(x, 1, last);
  Shape repeated = pixels.shape();
  repeated.insert(repeated.end() - 1, count);
  Shape merged = pixels.shape();
  merged.back() = count * merged.back();
  return move_axis(reshape(broadcast_to(unsqueeze(pixels, {last}), repeated), merged), last, 1);
}

Value conv_transpose(Node& node) {
  const auto [x, weights] = image_and_filters(node);
  const int64_t groups = node.positive("group", 1);
  const Dim channels = weights.dim(0);
  node.require(equal(x.dim(1), channels), Kind::ShapeMismatch,
               "{} has {} channels, but the weights {} are for {}", x, x.dim(1), weights, channels);
  node.require(divides(groups, channels), Kind::ShapeMismatch,
               "{} channels cannot be divided into {} groups", channels, groups);
  const Shape kernel = spatial_dims(weights);
  const SubPixelForm form(spread_axes(node, x, kernel), kernel);
  const Dim phases = form.phase_count();

  // A depthwise one stays depthwise, over a copy of the channels for each phase. Its filters are
  // then ordered as those of a single group.
  const bool depthwise = groups > 1 && channels == groups && weights.dim(1) == 1;
  const Shape grouped =
      depthwise ? Shape{1, 1, groups} : Shape{groups, channels / groups, weights.dim(1)};
  const Value filters = form.filters(reshape(widen(weights), joined(grouped, kernel)));
  Value y = depthwise ? form.convolve(repeat_channels(widen(x), phases), filters,
                                      filters.dim(0).constant())
                      : form.convolve(widen(x), filters, groups);
  if (node.has_input(2)) {
    const Value bias = bias_input(node, 2, x, grouped[0] * grouped[2]);
    const Value each =
        broadcast_to(reshape(bias, {grouped[0], 1, grouped[2]}), {grouped[0], phases, grouped[2]});
    y = y + along_axis(reshape(each, {y.dim(1)}), 1, y.rank());
  }
  return form.interleave(cast(y, x.dtype()), grouped[0], grouped[2]);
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

}  // namespace onnxc
