#include "frontend/operators/shared/window.h"

#include <fmt/core.h>

#include <limits>

namespace onnxc::frontend {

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

}  // namespace onnxc::frontend
