#include "codegen/cpu/generators/micro_kernel.h"

#include <algorithm>

#include "base/support/checked.h"
#include "codegen/cpu/generators/short_sums.h"
#include "codegen/fusion/elementwise.h"
#include "codegen/fusion/point.h"
#include "codegen/loop/arithmetic.h"

namespace onnxc::codegen::cpu {
namespace {

using loop::Expr;
using loop::Variable;

constexpr int64_t kUnroll = 4;
static_assert(kUnroll % kLongestRun == 0);
constexpr int64_t kLongestUnrolledWhole = 8;
constexpr int64_t kDeepTap = 32;
// Where the taps make a block longer than this, the sum moves on to a double after each of them.
constexpr int64_t kLongestBlock = 16384;

void nest_taps(loop::Builder& b, const Contraction& op, std::vector<Expr>& counters,
               const std::function<void(const std::vector<Expr>&)>& body) {
  if (counters.size() == op.taps.size()) {
    body(counters);
    return;
  }
  b.loop(b.index(op.taps[counters.size()].extent), [&](Expr counter) {
    counters.push_back(counter);
    nest_taps(b, op, counters, body);
    counters.pop_back();
  });
}

std::vector<Variable> zeroed(loop::Builder& b, loop::Type type, size_t count) {
  std::vector<Variable> variables;
  for (size_t i = 0; i < count; ++i) variables.emplace_back(b.number(type, 0));
  return variables;
}

std::vector<Expr> values_of(const std::vector<Variable>& variables, loop::Scalar scalar) {
  std::vector<Expr> values;
  for (const Variable& variable : variables) values.push_back(convert(variable.get(), scalar));
  return values;
}

// Whether a row's tap lies in the operand, and not in its padding.
Expr is_inside(const Fusion& fusion, const Contraction& op, Expr row,
               const std::vector<Expr>& counters) {
  loop::Builder& b = row.builder();
  Expr inside = b.integer({loop::Scalar::Bit}, 1);
  for (size_t i = 0; i < counters.size(); ++i) {
    if (const auto& bound = op.taps[i].bound) {
      const Expr first =
          (position_along({op.rows, row}, fusion.extents, bound->axis) * bound->stride) -
          b.index(bound->before);
      inside = inside & is_within(first + (counters[i] * bound->dilation), b.index(bound->limit));
    }
  }
  return inside;
}

// Wide padding, as dilated filters have, often holds a tap of every row of a tile. So does the
// padding above and below a small image, which is worth a test where many channels follow it.
bool skips_padding(const Contraction& op) {
  const bool is_deep = is_integer(op.dtype) && op.depth.extent.range().min >= kDeepTap;
  return std::ranges::any_of(op.taps, [&](const DepthAxis& tap) {
    return tap.bound && (is_deep || tap.bound->before.range().max > 1);
  });
}

// Asks for the share of `steps` steps. Leaving out every few lines is worse than no prefetching at
// all, so a share that is larger than usual is cut short instead.
void emit_prefetches(const TileOperands& tile, const Variable& next, int64_t steps) {
  const int64_t usual = steps * tile.prefetch_step.constant().value_or(tile.usual_prefetch_step);
  const int64_t count = std::max<int64_t>(ceil_divide(usual, runtime::kBufferAlignment), 1);
  const Expr apart =
      min(quotient((tile.prefetch_step * steps) + (count - 1), count), runtime::kBufferAlignment);
  Expr line = next.get();
  for (int64_t i = 0; i < count; ++i, line = advance(line, apart, 1)) line.builder().prefetch(line);
  next.set(line);
}

}  // namespace

Expr row_pointer(const Fusion& fusion, const Contraction& op, const TileOperands& tile, Expr row,
                 const std::vector<Expr>& counters) {
  loop::Builder& b = row.builder();
  const Coordinate coordinate = {op.rows, row};
  Expr tap_offset = b.index(0);
  for (size_t i = 0; i < counters.size(); ++i)
    tap_offset = tap_offset + (counters[i] * b.index(op.taps[i].left_stride));
  const int64_t size = element_bytes(op.dtype);
  const Expr start =
      advance(tile.left, offset_of(coordinate, fusion.extents, op.left.strides), size);
  const Expr pointer = advance(start, tap_offset, size);
  return tile.zeros ? select(is_inside(fusion, op, row, counters), pointer, tile.zeros) : pointer;
}

void for_each_tap(loop::Builder& b, const Contraction& op,
                  const std::function<void(const std::vector<Expr>&)>& body) {
  std::vector<Expr> counters;
  nest_taps(b, op, counters, body);
}

std::vector<Expr> emit_sums(const Fusion& fusion, const Contraction& op, const Tiling& tiling,
                            const TileOperands& tile) {
  loop::Builder& b = tile.panel.builder();
  const int64_t size = element_bytes(op.dtype);
  const loop::Type vector = {memory_scalar(op.dtype), tiling.lanes};
  const std::vector<Variable> sums = zeroed(b, vector, tile.rows.size() * tiling.vectors);
  const bool is_long =
      op.dtype == DType::F32 && (tap_count(op) * tiling.block_depth).range().max > kLongestBlock;
  const std::vector<Variable> totals =
      zeroed(b, {loop::Scalar::F64, tiling.lanes}, is_long ? sums.size() : 0);
  const Variable panel(tile.panel);
  const Variable prefetch(tile.prefetch ? tile.prefetch : tile.panel);

  const auto emit_tap = [&](const std::vector<Expr>& counters) {
    std::vector<Expr> rows;
    rows.reserve(tile.rows.size());
    for (const Expr row : tile.rows) rows.push_back(row_pointer(fusion, op, tile, row, counters));

    if (op.short_sums) add_extra_steps(op, tiling, tile.block_number, counters, rows, sums);

    const auto emit_steps = [&](Expr first, int64_t steps) {
      const Expr weights = panel.get();
      if (op.short_sums) add_short_sums(op, tiling, rows, first, steps, weights, sums);
      for (int64_t step = 0; step < steps && !op.short_sums; ++step) {
        std::vector<Expr> right(tiling.vectors);
        for (int v = 0; v < tiling.vectors; ++v)
          right[v] = b.load(
              vector, advance(weights, (step * tiling.width() + int64_t{v} * tiling.lanes) * size));
        auto sum = sums.begin();
        for (const Expr row : rows) {
          const Expr left = b.load(
              {vector.scalar}, advance(row, (first + step) * b.index(op.depth.left_stride), size));
          for (const Expr column : right) {
            sum->set(dot(op.multiply_add, left, column, sum->get()));
            ++sum;
          }
        }
      }
      panel.set(advance(weights, steps * tiling.width() * size));
      if (tile.prefetch) emit_prefetches(tile, prefetch, steps);
    };

    if (const auto depth = tile.depth.constant(); depth && *depth <= kLongestUnrolledWhole) {
      emit_steps(b.index(0), *depth);
    } else {
      const bool even = op.depth.extent % kUnroll == 0;
      const Expr unrolled = even ? tile.depth : tile.depth & -kUnroll;
      b.loop(b.index(0), unrolled, kUnroll, [&](Expr k) { emit_steps(k, kUnroll); });
      if (!even) b.loop(unrolled, tile.depth, 1, [&](Expr k) { emit_steps(k, 1); });
    }
    for (size_t i = 0; i < totals.size(); ++i) {
      totals[i].set(totals[i].get() + convert(sums[i].get(), loop::Scalar::F64));
      sums[i].set(b.number(vector, 0));
    }
  };
  for_each_tap(b, op, [&](const std::vector<Expr>& counters) {
    if (!skips_padding(op)) return emit_tap(counters);
    Expr any_inside = b.integer({loop::Scalar::Bit}, 0);
    for (const Expr row : tile.rows) any_inside = any_inside | is_inside(fusion, op, row, counters);
    b.when(
        any_inside, [&] { emit_tap(counters); },
        [&] {
          panel.set(advance(panel.get(), tile.depth * tiling.width(), size));
          if (!tile.prefetch) return;
          const Expr start = prefetch.get();
          const Expr share = tile.prefetch_step * tile.depth;
          b.loop(b.index(0), share, runtime::kBufferAlignment,
                 [&](Expr at) { b.prefetch(advance(start, at, 1)); });
          prefetch.set(advance(start, share, 1));
        });
  });
  return values_of(is_long ? totals : sums, vector.scalar);
}

std::vector<Expr> emit_decoded_sums(const Fusion& fusion, const Contraction& op,
                                    const Tiling& tiling, const TileOperands& tile) {
  loop::Builder& b = tile.panel.builder();
  const loop::Scalar scalar = memory_scalar(op.dtype);
  const std::vector<Variable> sums = zeroed(b, {scalar, tiling.lanes}, tiling.vectors);
  const Expr row = row_pointer(fusion, op, tile, tile.rows.front(), {});
  for_each_decoded_step(
      op.encoding.value(), {tiling.vectors, tiling.lanes}, tile.panel, tile.depth,
      [&](Expr k, const std::vector<Expr>& weights) {
        const Expr left = b.load(
            {scalar}, advance(row, k * b.index(op.depth.left_stride), element_bytes(op.dtype)));
        for (size_t v = 0; v < sums.size(); ++v)
          sums[v].set(dot(op.multiply_add, left, weights[v], sums[v].get()));
      });
  return values_of(sums, scalar);
}

}  // namespace onnxc::codegen::cpu
