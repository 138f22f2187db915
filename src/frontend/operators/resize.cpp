// Resize and Upsample. Nearest neighbours are one gather; filters work on one axis at a time.
//
// Scales and sizes are computed in f32, as ONNX Runtime does: 10 elements scaled by 0.7 are 7.
#include <algorithm>
#include <cmath>
#include <vector>

#include "frontend/operators/families.h"
#include "frontend/operators/shared/formulas.h"
#include "frontend/operators/shared/interpolation.h"

namespace onnxc::frontend {
namespace {

// Before this, coordinates are asymmetric and nearest neighbours have a rule of their own.
constexpr int64_t kFirstOpsetWithModes = 11;

struct ResizedAxis {
  int axis;
  Dim from;
  Dim to;
  // f32 scalars. Each is a Constant wherever it is known.
  Value scale;
  Value start;  // The part of the axis that is read, from 0 to 1.
  Value end;
};

Value as_float(Graph& graph, Dim dim) { return dim_like(scalar(graph, DType::F32, 0), dim); }

// A short binary fraction keeps the side of an image an expression, such as 2*h or h/4. That is
// what float32 gives for any likely side, but not for the length of a signal.
Dim scaled_size(const Node& node, Dim size, Value scale, bool is_side) {
  constexpr int64_t kDenominator = 64;
  constexpr double kMaxNumerator = 1 << 20;
  const double numerator = uniform_number(scale).value_or(0) * kDenominator;
  if (numerator == kDenominator) return size;
  if (is_side && !size.is_constant() && numerator >= 1 && numerator <= kMaxNumerator &&
      numerator == std::floor(numerator))
    return size * static_cast<int64_t>(numerator) / kDenominator;
  return node.dim_of(cast(as_float(node.graph(), size) * scale, DType::I64));
}

Value ratio(Graph& graph, Dim to, Dim from) {
  if (from == 0) return scalar(graph, DType::F32, 1);
  if (to.is_constant() && from.is_constant()) {
    return scalar(graph, DType::F32,
                  static_cast<float>(to.constant()) / static_cast<float>(from.constant()));
  }
  if (const Dim factor = to / from; factor.is_constant() && factor * from == to)
    return as_float(graph, factor);
  return as_float(graph, to) / as_float(graph, max(from, 1));
}

ResizedAxis whole_axis(Value x, int axis, Dim to, Value scale) {
  return {axis, x.dim(axis), to, scale, scalar_like(scale, 0), scalar_like(scale, 1)};
}

void keep_aspect_ratio(const Node& node, std::vector<ResizedAxis>& axes, BinaryOp extreme) {
  Value scale;
  for (const ResizedAxis& axis : axes)
    scale = scale ? binary(extreme, scale, axis.scale) : axis.scale;
  for (ResizedAxis& axis : axes) {
    axis.scale = scale;
    // In f64 the half is added exactly, and never fused with the product.
    const Value size = cast(scale * as_float(node.graph(), axis.from), DType::F64);
    axis.to = node.dim_of(cast(size + 0.5, DType::I64));
  }
}

// Exporters join constant scales for the batch and the channels to those that they compute.
Value element_of(Value list, int64_t position) {
  const Values parts = list.op() == Op::Concat ? list.operands() : Values();
  int64_t rest = position;
  for (const Value part : parts) {
    if (!part.dim(0).is_constant()) break;
    if (rest < part.dim(0).constant()) {
      if (const auto number = uniform_number(part)) return scalar_like(list, *number);
      break;
    }
    rest -= part.dim(0).constant();
  }
  return reshape(slice(list, 0, position, 1), {});
}

// The axes that the node lists, with the whole of each to be read.
std::vector<ResizedAxis> axes_by_scales(const Node& node, Value x, const Values& scales) {
  const bool is_image =
      std::ranges::count_if(scales, [](Value scale) { return uniform_number(scale) != 1; }) > 1;
  std::vector<ResizedAxis> axes;
  for (const int axis : listed_axes(node, x.rank())) {
    const Value scale = scales.at(axes.size());
    node.require(equal(node.dim_of(scale > 0), 1), Kind::InvalidValue,
                 "the scale for axis {} must be positive", axis);
    axes.push_back(whole_axis(x, axis, scaled_size(node, x.dim(axis), scale, is_image), scale));
  }
  return axes;
}

std::vector<ResizedAxis> axes_by_sizes(const Node& node, Value x, int input) {
  const Axes listed = listed_axes(node, x.rank());
  const Shape sizes = sizes_input(node, input, "sizes", static_cast<int>(listed.size()));
  std::vector<ResizedAxis> axes;
  for (const int axis : listed) {
    const Dim to = node.graph().resolve(sizes[axes.size()]);
    const Dim from = node.graph().resolve(x.dim(axis));
    axes.push_back(whole_axis(x, axis, to, ratio(node.graph(), to, from)));
  }
  const std::string_view policy =
      node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy != "stretch")
    keep_aspect_ratio(node, axes, policy == "not_larger" ? BinaryOp::Min : BinaryOp::Max);
  return axes;
}

// The elements of input `index`, a list of `length` floats, as f32 scalars.
Values float_elements(const Node& node, int index, std::string_view name, int length) {
  const Value list = list_input(node, index, name, length, kFloats);
  Values elements;
  if (const std::optional<Tensor> known = node.constant(index)) {
    for (const double number : known->to_floats())
      elements.push_back(scalar(node.graph(), DType::F32, number));
    return elements;
  }
  for (int i = 0; i < length; ++i) elements.push_back(cast(element_of(list, i), DType::F32));
  return elements;
}

std::string_view transform_of(const Node& node) {
  if (node.opset() < kFirstOpsetWithModes) return "asymmetric";
  return node.choice("coordinate_transformation_mode",
                     {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                      "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"});
}

bool crops(const Node& node) { return transform_of(node) == "tf_crop_and_resize"; }

// Where each of the result's positions `at` lies in the input. The order of the operations is ONNX
// Runtime's, since their rounding decides between neighbours.
Value transformed(std::string_view transform, const ResizedAxis& axis, Value at) {
  const Value scale = cast(axis.scale, at.dtype());
  const Value from = dim_like(at, axis.from);
  const Value to = dim_like(at, axis.to);
  const Value last = dim_like(at, axis.from - 1);
  const Value steps = dim_like(at, max(axis.to - 1, 1));
  if (transform == "asymmetric") return at / scale;
  if (transform == "tf_half_pixel_for_nn") return (at + 0.5) / scale;
  if (transform == "align_corners") return at * last / steps;
  if (transform == "tf_crop_and_resize") {
    const Value start = cast(axis.start, at.dtype());
    const Value end = cast(axis.end, at.dtype());
    return select(to > 1, (start * last) + (at * (end - start) * last / steps),
                  0.5 * (start + end) * last);
  }
  const Value centred = ((at + 0.5) / scale) - 0.5;
  if (transform == "pytorch_half_pixel") return select(to > 1, centred, scalar_like(at, 0));
  if (transform == "half_pixel_symmetric")
    return (from / 2 * (1 - (to / (scale * from)))) + centred;
  return centred;
}

Value nearest_indices(const Node& node, const ResizedAxis& axis, Value positions) {
  constexpr double kTie = 1e-6;  // ONNX Runtime takes what is this near to a half for one.
  const Value below = floor(positions);
  const Value fraction = positions - below;
  const std::string_view mode =
      node.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  const auto goes_up = [&] {
    if (node.opset() < kFirstOpsetWithModes) return (axis.scale < 1) & (fraction > 0);
    if (mode == "round_prefer_floor") return fraction - 0.5 > kTie;
    if (mode == "round_prefer_ceil") return fraction - 0.5 >= -kTie;
    return mode == "ceil" ? fraction > 0 : scalar(node.graph(), DType::Bool, 0);
  };
  return clamp_indices(cast(below, DType::I64) + cast(goes_up(), DType::I64), axis.from);
}

Taps filter_taps(const Node& node, const ResizedAxis& axis, Value positions, const Filter& filter) {
  const bool antialias = node.flag("antialias");
  Value scale = scalar_like(positions, 1);
  Dim reach = filter.reach();
  if (antialias) {
    // Only an empty result has a scale below this bound.
    const Value least = 1 / dim_like(positions, (2 * axis.from) + 1);
    scale = minimum(maximum(cast(axis.scale, positions.dtype()), least), 1);
    reach = max(node.dim_of(cast(unary(UnaryOp::Ceil, filter.reach() / scale), DType::I64)), 1);
  }
  Taps taps = taps_around(positions, filter, scale, reach);
  const bool excludes = node.flag("exclude_outside");
  if (excludes) taps = drop_outside(taps, axis.from);
  if (antialias || excludes) {
    const Value total = reduce_sum(taps.weights, {0});
    taps.weights = select(is_equal(total, scalar_like(total, 0)), total, taps.weights / total);
  }
  return {clamp_indices(taps.indices, axis.from), taps.weights};
}

Value round_and_saturate(Value y, DType dtype) {
  const int digits = bit_width(dtype) - (is_signed_integer(dtype) ? 1 : 0);
  const double limit = std::ldexp(1, digits);
  const Value rounded = unary(UnaryOp::Round, y);
  return cast(minimum(maximum(rounded, is_signed_integer(dtype) ? -limit : 0), limit - 1), dtype);
}

class Resizer {
 public:
  Resizer(const Node& node, Value x, std::vector<ResizedAxis> axes)
      : node_(node), x_(x), shape_(x.shape()), axes_(std::move(axes)) {
    for (const ResizedAxis& axis : axes_) {
      node.require(at_least(axis.from, 1) || equal(axis.to, 0), Kind::ShapeMismatch,
                   "axis {} of {} is empty, and cannot be resized to {}", axis.axis, x, axis.to);
      shape_[axis.axis] = axis.to;
      keeps_size_ = keeps_size_ && equal(axis.from, axis.to);
    }
    std::erase_if(axes_, [&](const ResizedAxis& axis) { return is_untouched(axis); });
    std::sort(axes_.begin(), axes_.end(),
              [](const ResizedAxis& a, const ResizedAxis& b) { return a.axis < b.axis; });
  }

  Value result() const {
    const std::string_view mode = node_.choice("mode", {"nearest", "linear", "bilinear", "cubic"});
    if (axes_.empty()) return x_;
    const Value y = mode == "nearest" ? nearest() : filtered(mode == "cubic");
    return crops(node_) ? extrapolated(y) : y;
  }

 private:
  bool is_untouched(const ResizedAxis& axis) const {
    if (!equal(axis.from, axis.to).proved()) return false;
    if (crops(node_)) return uniform_number(axis.start) == 0 && uniform_number(axis.end) == 1;
    return keeps_size_.proved() || uniform_number(axis.scale) == 1;
  }

  Value positions(const ResizedAxis& axis) const {
    const DType real = x_.dtype() == DType::F64 ? DType::F64 : DType::F32;
    const Value at = cast(iota(node_.graph(), axis.to), real);
    const Value moved = transformed(transform_of(node_), axis, at);
    if (crops(node_) || equal(axis.from, axis.to).disproved()) return moved;
    // What `is_untouched` cannot tell before a run.
    const Value copies = dim_value(node_.graph(), keeps_size_.expression) >= 0;
    return select(copies | is_equal(axis.scale, scalar_like(axis.scale, 1)), at, moved);
  }

  Value nearest() const {
    Axes follows = axis_range(0, x_.rank());
    Values indices;
    for (const ResizedAxis& axis : axes_) {
      follows[axis.axis] = kIndexed;
      indices.push_back(
          along_axis(nearest_indices(node_, axis, positions(axis)), axis.axis, x_.rank()));
    }
    return gather(x_, follows, indices, shape_);
  }

  // Axes that shrink go first, and those that grow go from the inside out: the inner ones, whose
  // gathers cost most, then see the least data. A batch or channels are unlikely to grow.
  std::vector<ResizedAxis> cheapest_order() const {
    std::vector<ResizedAxis> order;
    int shrinking = 0;
    for (const ResizedAxis& axis : axes_) {
      order.insert(order.begin() + shrinking, axis);
      const std::optional<double> scale = uniform_number(axis.scale);
      if (scale ? *scale <= 1 : axis.axis < 2) ++shrinking;
    }
    return order;
  }

  Value filtered(bool cubic) const {
    const Filter filter = {cubic, node_.number("cubic_coeff_a", -0.75)};
    Value y = to_real(node_.input(0, kNumbers));
    for (const ResizedAxis& axis : cheapest_order())
      y = interpolate_along(y, axis.axis, filter_taps(node_, axis, positions(axis), filter));
    // ONNX Runtime cuts plain linear results towards zero.
    const bool rounds = !is_float(x_.dtype()) && (cubic || node_.flag("antialias"));
    return rounds ? round_and_saturate(y, x_.dtype()) : cast(y, x_.dtype());
  }

  Value extrapolated(Value y) const {
    const Value fill =
        cast(scalar(node_.graph(), DType::F32, node_.number("extrapolation_value", 0)), y.dtype());
    for (const ResizedAxis& axis : axes_) {
      const Value at = positions(axis);
      const Value outside = (at < 0) | (at > dim_like(at, axis.from - 1));
      y = select(along_axis(outside, axis.axis, y.rank()), fill, y);
    }
    return y;
  }

  const Node& node_;
  Value x_;
  Shape shape_;
  std::vector<ResizedAxis> axes_;
  Condition keeps_size_;  // Such a Resize copies, whatever its scales.
};

// Opset 11 has no way to leave out the scales but an empty tensor.
Dim length_of(const Node& node, int input) {
  if (!node.has_input(input)) return 0;
  const Type& type = node.operand(input).type();
  return type.ranked ? product(type.shape) : node.input_of_rank(input, 1).dim(0);
}

Value resize(Node& node) {
  const Value x = node.input(0);
  const int count = static_cast<int>(listed_axes(node, x.rank()).size());
  const int scales = node.opset() < kFirstOpsetWithModes ? 1 : 2;
  const int sizes = 3;
  const Dim scale_count = length_of(node, scales);
  const Dim size_count = length_of(node, sizes);
  node.require(equal(scale_count, 0) || equal(size_count, 0), Kind::InvalidGraph,
               "only one of the inputs 'scales' and 'sizes' may be given");
  if (!node.has_input(scales) && !node.has_input(sizes))
    throw Error(Kind::InvalidGraph, "one of the inputs 'scales' and 'sizes' must be given");
  const bool by_scales = size_count == 0 || at_least(scale_count, 1).proved();
  std::vector<ResizedAxis> axes =
      by_scales ? axes_by_scales(node, x, float_elements(node, scales, "scales", count))
                : axes_by_sizes(node, x, sizes);
  if (crops(node) && length_of(node, 1) != 0) {
    const Values roi = float_elements(node, 1, "roi", 2 * count);
    for (int i = 0; i < count; ++i) {
      axes[i].start = roi[i];
      axes[i].end = roi[count + i];
    }
  }
  return Resizer(node, x, std::move(axes)).result();
}

std::vector<double> scale_attributes(const Node& node) {
  if (node.opset() < 7 && !node.has("scales"))
    return {1, 1, node.number("height_scale"), node.number("width_scale")};
  const std::vector<float>& scales = node.numbers("scales");
  return {scales.begin(), scales.end()};
}

Value upsample(Node& node) {
  if (node.opset() >= 9) {
    const Value x = node.input(0);
    const Values scales = float_elements(node, 1, "scales", x.rank());
    return Resizer(node, x, axes_by_scales(node, x, scales)).result();
  }
  Values scales;
  for (const double scale : scale_attributes(node))
    scales.push_back(scalar(node.graph(), DType::F32, scale));
  const Value x = node.input_of_rank(0, static_cast<int>(scales.size()));
  return Resizer(node, x, axes_by_scales(node, x, scales)).result();
}

}  // namespace

constexpr Family kResizeOperators = {
    {"Resize", 10, 2, 4, resize},
    {"Upsample", 1, 1, 2, upsample},
};

}  // namespace onnxc::frontend
