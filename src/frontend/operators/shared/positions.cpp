#include "frontend/operators/shared/positions.h"

namespace onnxc::frontend {

int axis_input(const Node& node, int index, int rank) {
  const Value axis = node.scalar_input(index, kIndices);
  if (rank != 1) {
    const Integers axes = node.axis_list(index);
    return checked_axis(axes.empty() ? 0 : axes.front(), rank);  // A trial may guess any length.
  }
  require_between(node, axis, -1, 0, "the axis");
  return 0;
}

Value move_axis(Value x, int from, int to) {
  Axes order = axis_range(0, x.rank());
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return transpose(x, order);
}

Value flatten_all(Value x) { return reshape(x, {product(x.shape())}); }

Value with_length(Value x, int axis, Dim length) {
  const Shape before(x.rank(), 0);
  Shape after = before;
  after[axis] = length - x.dim(axis);
  return pad(x, scalar_like(x, 0), before, after);
}

void require_between(const Node& node, Value integers, Dim least, Dim most, std::string_view what) {
  constexpr std::string_view kMessage = "{} must be from {} to {}, but is {}";
  const Value wide = cast(integers, DType::I64);
  const Axes all = axis_range(0, wide.rank());
  // Without the clamps, an empty tensor would give the extremes of i64.
  const Dim lowest = node.dim_of(minimum(reduce_min(wide, all), dim_value(node.graph(), least)));
  node.require(at_least(lowest, least), Kind::IndexOutOfRange, kMessage, what, least, most, lowest);
  const Dim highest = node.dim_of(maximum(reduce_max(wide, all), dim_value(node.graph(), most)));
  node.require(at_most(highest, most), Kind::IndexOutOfRange, kMessage, what, least, most, highest);
}

}  // namespace onnxc::frontend
