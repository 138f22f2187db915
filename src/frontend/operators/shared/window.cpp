#include "frontend/operators/shared/window.h"

#include <fmt/core.h>

#include <limits>

#include "frontend/operators/shared/formulas.h"

namespace onnxc::frontend {
namespace {

// The weights tell the rank of an unranked image.
Value image_of(const Node& node, Value weights, TypeSet types) {
  if (!weights.type().is_ranked_tensor()) return node.input(0, types);
  return node.input_of_rank(0, weights.rank(), types);
}

void check_kernel_shape(const Node& node, Value weights) {
  if (node.integers("kernel_shape", {}).empty()) return;
  const Shape sizes = spatial_dims(weights);
  const Shape stated = to_shape(window_attribute(node, "kernel_shape", sizes.size(), 1));
  for (size_t i = 0; i < sizes.size(); ++i) {
    node.require(equal(sizes[i], stated[i]), Kind::ShapeMismatch,
                 "attribute 'kernel_shape' is {}, but the weights are {}", stated, weights);
  }
}

}  // namespace

Integers window_attribute(const Node& node, std::string_view name, size_t count, int64_t least) {
  // Generated code multiplies these by one another.
  constexpr int64_t kMaxValue = std::numeric_limits<int32_t>::max();
  Integers values = node.integers(name, {});
  if (values.empty()) values.assign(count, least);
  if (values.size() != count) {
    throw Error(Kind::ShapeMismatch,
                fmt::format("attribute '{}' has {} values, but the input's rank calls for {}", name,
                            values.size(), count));
  }
  for (const int64_t value : values) {
    if (value < least)
      Node::reject(name, fmt::format("must be at least {}, but has {}", least, value));
    if (value > kMaxValue) {
      throw Error(Kind::LimitExceeded, fmt::format("attribute '{}' has {}, and the limit is {}",
                                                   name, value, kMaxValue));
    }
  }
  return values;
}

Shape joined(Shape front, const Shape& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Shape spatial_dims(Value x) { return {x.shape().begin() + 2, x.shape().end()}; }

SlidingWindow slide_window(const Node& node, Value x, const Shape& sizes, Surplus surplus) {
  const size_t rank = sizes.size();
  const std::string_view auto_pad =
      node.choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", ""});
  const Integers pads =
      auto_pad == "VALID" ? Integers(2 * rank) : window_attribute(node, "pads", 2 * rank, 0);
  SlidingWindow sliding = {.window = {.sizes = sizes,
                                      .strides = window_attribute(node, "strides", rank, 1),
                                      .dilations = window_attribute(node, "dilations", rank, 1)}};
  const Shape extents = spatial_dims(x);
  for (size_t i = 0; i < rank; ++i) {
    const Dim stride = sliding.window.strides[i];
    const Dim span = ((sizes[i] - 1) * sliding.window.dilations[i]) + 1;
    Dim before = pads[i];
    Dim after = pads[rank + i];
    const Dim room = extents[i] + before + after - span;
    Dim places = (room / stride) + 1;
    if (auto_pad.starts_with("SAME")) {
      places = ceil_divide(extents[i], stride);
      const Dim total = ((places - 1) * stride) + span - extents[i];
      const Dim twice_before = auto_pad == "SAME_UPPER" ? total : total + 1;
      before = max(twice_before, 0) / 2;
      if (surplus == Surplus::AtBothEnds && !at_least(span, stride).proved())
        before = before - (max(-twice_before, 0) / 2);
      after = total - before;
    } else if (node.flag("ceil_mode")) {
      // No window starts in the padding at the end.
      places = min(ceil_divide(room, stride) + 1, ceil_divide(extents[i] + before, stride));
    } else if (surplus == Surplus::AtBothEnds && stride != 1 &&
               !at_most(span, before + after + 1).proved()) {
      // ONNX Runtime and ONNX's shape inference divide towards zero.
      places = max(places, min(room + stride, 1));
      places = max(places, min(room + (2 * stride) - 1, 0));
    }
    node.require(at_least(places, 0), Kind::ShapeMismatch,
                 "{} is too small for a window that spans {} along axis {}", x, span,
                 static_cast<int64_t>(i) + 2);
    sliding.window.before.push_back(before);
    sliding.after.push_back(after);
    sliding.result.push_back(places);
  }
  return sliding;
}

ImageAndFilters image_and_filters(const Node& node, int weights_index, TypeSet types) {
  const Value x = image_of(node, node.operand(weights_index), types);
  node.expect_rank_at_least(x, 3);
  const Value weights = node.input_of_rank(weights_index, x.rank(), types);
  if (is_float(x.dtype())) node.expect_same_dtype(x, weights);
  check_kernel_shape(node, weights);
  return {x, weights};
}

Value apply_filters(const Node& node, Value x, Value weights) {
  const Shape sizes = spatial_dims(weights);
  const SlidingWindow sliding = slide_window(node, x, sizes, Surplus::AtEnd);
  for (int i = 0; i < std::ssize(sizes); ++i) {
    node.require(at_least(sliding.result[i], 1) || equal(x.dim(i + 2), 0), Kind::ShapeMismatch,
                 "{} is too small for filters of {}", x, sizes);
  }
  return convolution(widen(x), widen(weights), sliding.window, node.positive("group", 1),
                     sliding.result);
}

Value bias_input(const Node& node, int index, Value x, Dim filters) {
  const Value bias = node.input_of_rank(index, 1);
  node.expect_same_dtype(x, bias);
  node.require(equal(bias.dim(0), filters), Kind::ShapeMismatch,
               "there are {} biases for {} filters", bias.dim(0), filters);
  return widen(bias);
}

}  // namespace onnxc::frontend
