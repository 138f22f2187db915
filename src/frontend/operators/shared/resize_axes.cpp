#include "frontend/operators/shared/resize_axes.h"

#include <algorithm>
#include <cmath>

#include "frontend/operators/shared/formulas.h"
#include "frontend/operators/shared/lists.h"

namespace onnxc::frontend {
namespace {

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

}  // namespace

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

}  // namespace onnxc::frontend
