// Convolutions, and the inverses of sliding windows: ConvTranspose, Col2Im and MaxUnpool.
#include <limits>
#include <set>
#include <utility>
#include <vector>

#include "base/tensor/compare.h"
#include "frontend/operators/families.h"
#include "frontend/operators/shared/formulas.h"
#include "frontend/operators/shared/window.h"

namespace onnxc::frontend {
namespace {

Value convolve(Node& node) {
  const auto [x, weights] = image_and_filters(node);
  Value y = apply_filters(node, x, weights);
  if (node.has_input(2)) y = y + along_axis(bias_input(node, 2, x, y.dim(1)), 1, y.rank());
  return cast(y, x.dtype());
}

// Input position i and tap k meet at i * stride + k * dilation - before.
struct SpreadAxis {
  int64_t stride;
  int64_t dilation;
  Dim before;
  Dim size;  // Of the result.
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

// As ordinary convolutions. The positions q * stride + phase of the result share the taps phase,
// phase + stride, ..., so each phase is a convolution over q with filters of its own. One
// convolution computes all the phases that have as many taps, as channels, which are then
// interleaved. Where the stride does not divide the kernel, the first phases have one tap more.
class SubPixelForm {
 public:
  static bool applies(const std::vector<SpreadAxis>& axes, const Shape& kernel) {
    for (size_t i = 0; i < axes.size(); ++i)
      if (axes[i].stride != 1 && (axes[i].dilation != 1 || !kernel[i].is_constant() ||
                                  kernel[i].constant() < axes[i].stride))
        return false;
    return true;
  }

  SubPixelForm(Value x, Value filters, Value bias, int64_t groups, std::vector<SpreadAxis> axes)
      : x_(x),
        bias_(bias),
        axes_(std::move(axes)),
        kernel_(spatial_dims(filters)),
        // A depthwise one stays depthwise, over a copy of the channels for each phase. Its filters
        // are then ordered as those of a single group.
        is_depthwise_(groups > 1 && filters.dim(0) == groups && filters.dim(1) == 1),
        groups_(is_depthwise_ ? 1 : groups),
        outputs_(is_depthwise_ ? Dim(groups) : filters.dim(1)) {
    const Shape grouped = {groups_, filters.dim(0) / groups, outputs_};
    filters_ = reshape(filters, joined(grouped, kernel_));
    Shape split = grouped;
    for (int i = 0; i < rank(); ++i) {
      const SpreadAxis& axis = axes_[i];
      const Dim taps = ceil_divide(kernel_[i], axis.stride);
      filters_ = with_length(filters_, 3 + i, taps * axis.stride);
      split.insert(split.end(), {taps, axis.stride});
      places_.push_back(ceil_divide((axis.before % axis.stride) + axis.size, axis.stride));
    }
    filters_ = reshape(filters_, split);
  }

  Value result() const {
    Shape merged = {x_.dim(0)};
    for (int i = 0; i < rank(); ++i) merged.push_back(places_[i] * axes_[i].stride);
    merged.push_back(outputs_ * groups_);
    Value y = reshape(interleave({}), merged);
    for (int i = 0; i < rank(); ++i)
      y = slice(y, i + 1, axes_[i].before % axes_[i].stride, axes_[i].size);
    return move_axis(y, y.rank() - 1, 1);
  }

 private:
  struct Phases {
    int64_t first;
    int64_t count;
    Dim taps;
  };

  int rank() const { return static_cast<int>(axes_.size()); }

  std::vector<Phases> phases_along(int i) const {
    const int64_t stride = axes_[i].stride;
    const Dim taps = kernel_[i] / stride;
    const int64_t longer = (kernel_[i] % stride).constant();
    if (longer == 0) return {{0, stride, taps}};
    return {{0, longer, taps + 1}, {longer, stride - longer, taps}};
  }

  // [n, (places, phases)..., groups, m]: `chosen` along the first axes, and all along the others.
  // Channels are last, as convolutions have them, so that whole pixels move.
  Value interleave(const std::vector<Phases>& chosen) const {
    const int axis = static_cast<int>(chosen.size());
    if (axis == rank()) return convolve(chosen);
    Values parts;
    for (const Phases& phases : phases_along(axis)) {
      std::vector<Phases> further = chosen;
      further.push_back(phases);
      parts.push_back(interleave(further));
    }
    return concat(parts, 2 + (2 * axis));
  }

  Value convolve(const std::vector<Phases>& chosen) const {
    Window window;
    Shape counts;
    for (int i = 0; i < rank(); ++i) {
      const SpreadAxis& axis = axes_[i];
      window.sizes.push_back(chosen[i].taps);
      window.strides.push_back(1);
      window.dilations.push_back(axis.dilation);
      window.before.push_back(((chosen[i].taps - 1) * axis.dilation) - (axis.before / axis.stride));
      counts.emplace_back(chosen[i].count);
    }
    const Dim phases = product(counts);
    const Dim channels = phases * groups_ * outputs_;
    const Value filters =
        reshape(filters_of(chosen), joined({channels, filters_.dim(1)}, window.sizes));
    Value y = is_depthwise_ ? convolution(repeat_channels(x_, phases), filters, window,
                                          channels.constant(), places_)
                            : convolution(x_, filters, window, groups_, places_);
    if (bias_) {
      const Value each =
          broadcast_to(reshape(bias_, {groups_, 1, outputs_}), {groups_, phases, outputs_});
      y = y + along_axis(reshape(each, {channels}), 1, y.rank());
    }
    Axes order = {0};
    for (int i = 0; i < rank(); ++i) order.insert(order.end(), {3 + rank() + i, 2 + i});
    order.insert(order.end(), {1, 2 + rank()});
    const Shape split = joined(joined({y.dim(0), groups_}, counts), joined({outputs_}, places_));
    return transpose(reshape(y, split), order);
  }

  // [groups, phases..., m, c, taps...], with the taps reversed.
  Value filters_of(const std::vector<Phases>& chosen) const {
    Value filters = filters_;
    Axes order = {0};
    Axes tap_axes;
    for (int i = 0; i < rank(); ++i) {
      const auto& [first, count, taps] = chosen[i];
      tap_axes.push_back(3 + (2 * i));
      order.push_back(4 + (2 * i));
      filters =
          slice(slice(filters, tap_axes.back(), taps - 1, taps, -1), order.back(), first, count);
    }
    order.insert(order.end(), {2, 1});
    order.insert(order.end(), tap_axes.begin(), tap_axes.end());
    return transpose(filters, order);
  }

  Value x_;
  Value bias_;
  std::vector<SpreadAxis> axes_;
  Shape kernel_;
  bool is_depthwise_;
  int64_t groups_;
  Dim outputs_;    // Of one group.
  Value filters_;  // [groups, c, m, (taps, phases)...]
  Shape places_;
};

// [n, spatial..., kernel..., groups * m]: each pixel times each tap.
Value products_of(Value x, Value filters, int64_t groups) {
  const Shape pixels = joined({x.dim(0)}, spatial_dims(x));
  const Shape kernel = spatial_dims(filters);
  const Dim channels = filters.dim(0) / groups;
  const Value rows = reshape(move_axis(x, 1, x.rank() - 1), {product(pixels), groups, channels});
  const Value columns = reshape(move_axis(filters, 1, filters.rank() - 1),
                                {groups, channels, product(kernel) * filters.dim(1)});
  const Value products = reshape(matmul(transpose(rows, {1, 0, 2}), columns),
                                 {groups, product(pixels), product(kernel), filters.dim(1)});
  return reshape(transpose(products, {1, 2, 0, 3}),
                 joined(joined(pixels, kernel), {filters.dim(1) * groups}));
}

// As a matmul and col2im, which takes any kernel.
Value scatter_products(Value x, Value filters, Value bias, int64_t groups,
                       const std::vector<SpreadAxis>& axes) {
  Graph& graph = x.graph();
  const int rank = static_cast<int>(axes.size());
  const Value products = products_of(x, filters, groups);
  const Shape& shape = products.shape();
  Shape padded = {x.dim(0)};
  Axes follows = {0};
  Values indices;
  for (int i = 0; i < rank; ++i) {
    const SpreadAxis& axis = axes[i];
    const Dim reach =
        ((shape[1 + i] - 1) * axis.stride) + ((shape[1 + rank + i] - 1) * axis.dilation) + 1;
    padded.push_back(max(reach, axis.before + axis.size));
    follows.push_back(kIndexed);
    indices.push_back((iota(graph, shape, 1 + i) * dim_value(graph, axis.stride)) +
                      (iota(graph, shape, 1 + rank + i) * dim_value(graph, axis.dilation)));
  }
  padded.push_back(shape.back());
  follows.push_back(products.rank() - 1);
  Value y = scatter(full(scalar_like(x, 0), padded), follows, indices, products, Combiner::Add);
  for (int i = 0; i < rank; ++i) y = slice(y, 1 + i, axes[i].before, axes[i].size);
  return move_axis(bias ? y + bias : y, rank + 1, 1);
}

// Whether the floats that `filters` are made from are all finite. Nothing if only a run can tell.
std::optional<bool> has_finite_sources(Value filters) {
  std::set<ValueId> seen;
  for (Values work = {filters}; !work.empty();) {
    const Value value = work.back();
    work.pop_back();
    if (!is_float(value.dtype()) || !seen.insert(value.id()).second) continue;
    if (value.op() == Op::Input || value.op() == Op::Result) return std::nullopt;
    if (const auto* known = value.as<Constant>(); known != nullptr && !is_finite(known->tensor))
      return false;
    for (const Value operand : value.operands()) work.push_back(operand);
  }
  return true;
}

Value all_finite(Value x) {
  const Value is_small = abs(x) < std::numeric_limits<double>::infinity();
  return reshape(reduce_min(cast(is_small, DType::I32), axis_range(0, x.rank())), {}) > 0;
}

// x[n, groups * c, spatial...], filters[groups * c, m, kernel...] and bias[groups * m], which may
// be absent, give [n, groups * m, sizes...]. An infinity or a NaN, in the input or in the filters,
// reaches only the results that the formula gives it.
Value transposed_convolution(Value x, Value filters, Value bias, int64_t groups,
                             const std::vector<SpreadAxis>& axes) {
  const auto convolved = [&] { return SubPixelForm(x, filters, bias, groups, axes).result(); };
  const auto scattered = [&] { return scatter_products(x, filters, bias, groups, axes); };
  if (!SubPixelForm::applies(axes, spatial_dims(filters))) return scattered();
  // A convolution takes zeros for what lies beyond the border, and an infinite weight would make
  // NaN of them.
  if (const std::optional<bool> finite = has_finite_sources(filters))
    return *finite ? convolved() : scattered();
  Graph& graph = x.graph();
  const int last = x.rank() - 1;
  const Value condition = all_finite(filters);
  // A region's result is in row-major order, and both forms have their channels last.
  const RegionId fast = graph.add_region([&] { return Values{move_axis(convolved(), 1, last)}; });
  const RegionId safe = graph.add_region([&] { return Values{move_axis(scattered(), 1, last)}; });
  return move_axis(if_else(condition, fast, safe)[0], last, 1);
}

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

}  // namespace

constexpr Family kConvolutionOperators = {
    {"Col2Im", 18, 3, 3, col2im},
    {"Conv", 1, 2, 3, convolve},
    {"ConvTranspose", 1, 2, 3, conv_transpose},
    {"MaxUnpool", 9, 2, 3, max_unpool},
};

}  // namespace onnxc::frontend
