#include "codegen/fusion/lanes.h"

#include <algorithm>
#include <bit>

#include "codegen/loop/arithmetic.h"

namespace onnxc::codegen {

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

int chained_lanes(Dim extent, int native) {
  if (!extent.is_constant()) return lanes_for(extent, 2 * native);
  for (int lanes = kChains * native; lanes > native; lanes /= 2)
    if ((-extent.constant() & (lanes - 1)) / native * native * 8 <= extent.constant()) return lanes;
  return lanes_for(extent, native);
}

Expr load_lanes(Scalar scalar, Expr pointer, Dim stride, const Lanes& lanes) {
  loop::Builder& b = pointer.builder();
  const loop::Type type = {scalar, lanes.count};
  if (stride == 0 || lanes.count == 1) return b.load({scalar}, pointer);
  if (stride == 1 && !lanes.one_by_one) return b.load(type, pointer, lanes.mask());
  // A broadcast that the run decides.
  if (stride.range().min == 0 && stride.range().max == 1 && !lanes.one_by_one) {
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
  if (stride == 1 && lanes.count > 1 && !lanes.one_by_one) {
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

void copy_transposed(const Transposition& copy, loop::Type vector) {
  loop::Builder& b = copy.from.builder();
  const int64_t size = bit_width(vector.scalar) / 8;
  const int lanes = vector.lanes;
  b.loop(b.index(0), copy.columns, lanes, [&](Expr column) {
    const auto source = [&](int64_t i, Expr row) {
      const Expr line = min(column + i, copy.columns - 1) * b.index(copy.from_stride);
      return advance(advance(copy.from, line, size), row, size);
    };
    const auto target = [&](Expr row) {
      return advance(advance(copy.to, column, size), row * copy.to_stride, size);
    };
    // The last square overlaps the one before it.
    const auto squares = [&] {
      b.loop(b.index(0), copy.rows, lanes, [&](Expr next) {
        const Expr row = min(next, copy.rows - lanes);
        std::vector<Expr> square(lanes);
        for (int i = 0; i < lanes; ++i) square[i] = b.load(vector, source(i, row));
        square = transposed(std::move(square));
        for (int i = 0; i < lanes; ++i) b.store(target(row + i), square[i]);
      });
    };
    b.when(lanes <= copy.rows, squares, [&] {
      b.loop(copy.rows, [&](Expr row) {
        Expr line = b.number(vector, 0);
        for (int i = 0; i < lanes; ++i)
          line = insert(line, i, b.load({vector.scalar}, source(i, row)));
        b.store(target(row), line);
      });
    });
  });
}

}  // namespace onnxc::codegen
