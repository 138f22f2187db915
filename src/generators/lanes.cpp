#include "generators/lanes.h"

#include <algorithm>
#include <bit>

#include "loop/arithmetic.h"

namespace onnxc {

using loop::Expr;
using loop::Scalar;

Expr Lanes::mask() const {
  if (!active) return {};
  return active.builder().lane_numbers({Scalar::I32, count}) < convert(active, Scalar::I32);
}

void for_each_vector(Expr begin, Expr end, Dim extent, int lanes,
                     const std::function<void(Expr, Lanes)>& body) {
  loop::Builder& b = begin.builder();
  const auto whole = [&](Expr first) { body(first, {lanes}); };
  if (extent % lanes == 0) {
    b.loop(begin, end, lanes, whole);
    return;
  }
  const Expr tail = end & -lanes;
  if (extent.range().max >= lanes) b.loop(begin, tail, lanes, whole);
  b.when(tail < end, [&] { body(tail, {lanes, b.index(extent % lanes)}); });
}

int lanes_for(Dim extent, int widest) {
  const auto longest = static_cast<uint64_t>(std::clamp<int64_t>(extent.range().max, 1, widest));
  return static_cast<int>(std::bit_ceil(longest));
}

Expr load_lanes(Scalar scalar, Expr pointer, Dim stride, const Lanes& lanes) {
  loop::Builder& b = pointer.builder();
  const loop::Type type = {scalar, lanes.count};
  if (stride == 0 || lanes.count == 1) return b.load({scalar}, pointer);
  if (stride == 1) return b.load(type, pointer, lanes.mask());
  if (stride.range().min == 0 && stride.range().max == 1) {  // A broadcast that the run decides.
    const loop::Variable value(b.number(type, 0));
    b.when(
        is_equal(b.index(stride), 0), [&] { value.set(b.load({scalar}, pointer)); },
        [&] { value.set(b.load(type, pointer, lanes.mask())); });
    return value.get();
  }
  Expr value = b.number(type, 0);
  for (int lane = 0; lane < lanes.count; ++lane) {
    const Expr position = lanes.active ? min(lane, lanes.active - 1) : b.index(lane);
    value = insert(
        value, lane,
        b.load({scalar}, advance(pointer, position * b.index(stride), bit_width(scalar) / 8)));
  }
  return value;
}

void store_lanes(Expr pointer, Dim stride, Expr value, const Lanes& lanes) {
  loop::Builder& b = pointer.builder();
  if (stride == 1 && lanes.count > 1) {
    b.store(pointer, splat(value, lanes.count), lanes.mask());
    return;
  }
  for (int lane = 0; lane < lanes.count; ++lane) {
    const auto store = [&] {
      b.store(advance(pointer, lane * b.index(stride), bit_width(value.scalar()) / 8),
              extract(value, lane));
    };
    b.when(lane < (lanes.active && lane > 0 ? lanes.active : b.index(lanes.count)), store);
  }
}

}  // namespace onnxc
