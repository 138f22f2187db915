#include "codegen/cpu/generators/short_sums.h"

#include <algorithm>

#include "codegen/loop/arithmetic.h"

namespace onnxc::codegen::cpu {
namespace {

using loop::Expr;
using loop::Opcode;
using loop::Scalar;

constexpr int64_t kWordBytes = 4;

Expr load_left(const Contraction& op, Expr row, Expr step) {
  loop::Builder& b = row.builder();
  return b.load({Scalar::I32}, advance(row, step * b.index(op.depth.left_stride), kWordBytes));
}

void add(const loop::Variable& sum, Expr products) { sum.set(sum.get() + products); }

}  // namespace

// Beside them there are a row of the panel, a word of the left operand, and a product. In a run,
// each sum also has a register for its 16 bits.
int most_short_sums(const ShortSums& sums, int vectors, const Target& target) {
  const int registers = target.vector_registers - vectors - 2;
  return sums.run > 1 ? registers / 2 : registers - 1;
}

// No instruction waits long for another. Loads take time too, a broadcast the most.
double short_sum_cycles(double rows, double vectors) {
  return (0.7 * rows * vectors) + (0.15 * rows) + (0.1 * vectors) + 0.1;
}

Expr safe_products(Expr left, Expr weights) {
  return apply(Opcode::SettleShortSum, dot(Opcode::DotShortSum, left, weights, like(weights, 0)));
}

void add_short_sums(const Contraction& op, const Tiling& tiling, std::span<const Expr> rows,
                    Expr first, int64_t steps, Expr weights, TileSums sums) {
  loop::Builder& b = weights.builder();
  const loop::Type vector = {Scalar::I32, tiling.lanes};
  const int run = op.short_sums.value().run;
  std::vector<Expr> short_sums(rows.size() * tiling.vectors);
  std::vector<Expr> right(tiling.vectors);
  for (int64_t step = 0; step < steps; ++step) {
    if (step % run == 0) std::ranges::fill(short_sums, b.integer(vector, 0));
    for (int64_t v = 0; v < tiling.vectors; ++v)
      right[v] = b.load(
          vector, advance(weights, ((step * tiling.width()) + (v * tiling.lanes)) * kWordBytes));
    const bool ends_run = (step + 1) % run == 0 || step + 1 == steps;
    size_t cell = 0;
    for (const Expr row : rows) {
      const Expr left = load_left(op, row, first + step);
      for (const Expr column : right) {
        short_sums[cell] = dot(Opcode::DotShortSum, left, column, short_sums[cell]);
        if (ends_run) add(sums[cell], apply(Opcode::SettleShortSum, short_sums[cell]));
        ++cell;
      }
    }
  }
}

void add_extra_steps(const Contraction& op, const Tiling& tiling, Expr block,
                     const std::vector<Expr>& counters, std::span<const Expr> rows, TileSums sums) {
  const std::optional<int> buffer = op.short_sums.value().extra_steps;
  if (!buffer) return;
  loop::Builder& b = block.builder();
  Expr number = block;
  for (size_t i = 0; i < counters.size(); ++i)
    number = (number * b.index(op.taps[i].extent)) + counters[i];
  const Expr offsets = advance(b.buffer(*buffer), number * tiling.vectors, sizeof(int64_t));
  const auto offset = [&](int64_t v) {
    return b.load({Scalar::I64}, advance(offsets, v * int64_t{sizeof(int64_t)}));
  };
  b.when(offset(0) < offset(tiling.vectors), [&] {
    for (int v = 0; v < tiling.vectors; ++v) {
      b.loop(offset(v), offset(v + 1), ExtraSteps::step_bytes(tiling.lanes), [&](Expr at) {
        const Expr extra = advance(b.buffer(*buffer), at, 1);
        const Expr weights = b.load({Scalar::I32, tiling.lanes}, extra);
        const Expr step =
            convert(b.load({Scalar::I32}, advance(extra, tiling.lanes * kWordBytes)), Scalar::I64);
        for (size_t row = 0; row < rows.size(); ++row)
          add(sums[(row * tiling.vectors) + v],
              safe_products(load_left(op, rows[row], step), weights));
      });
    }
  });
}

}  // namespace onnxc::codegen::cpu
