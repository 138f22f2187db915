#include "codegen/cpu/generators/matrix_kernel.h"

#include <algorithm>
#include <vector>

#include "base/support/checked.h"
#include "codegen/cpu/generators/micro_kernel.h"
#include "codegen/fusion/elementwise.h"
#include "codegen/fusion/lanes.h"
#include "codegen/loop/matrices.h"

namespace onnxc::codegen::cpu {
namespace {

using loop::Expr;
using loop::kTileRowBytes;
using loop::kTileRows;
using loop::Opcode;
using loop::Scalar;
using loop::Variable;

constexpr int64_t kWord = kMatrixWordBytes;
constexpr int64_t kPairBytes = 2 * kWord;
constexpr int64_t kAssumedStrips = 4;  // In a block, where only a run knows the rows.

loop::MatrixType matrix_type(const Contraction& op) {
  if (op.multiply_add == Opcode::DotBf16) return loop::MatrixType::Bf16;
  return op.multiply_add == Opcode::DotMixedBytes ? loop::MatrixType::MixedBytes
                                                  : loop::MatrixType::SignedBytes;
}

// An odd number of cache lines keeps the rows of a tile in different sets.
int64_t row_bytes(const MatrixTiling& tiling) {
  const int64_t words = tiling.depth * kWord;
  return tiling.unit == MatrixUnit::Amx
             ? (ceil_divide(words, int64_t{kTileRowBytes}) | 1) * kTileRowBytes
             : words;
}

// The taps before this one.
Expr tap_number(loop::Builder& b, const Contraction& op, const std::vector<Expr>& counters) {
  Expr number = b.index(0);
  for (size_t i = 0; i < counters.size(); ++i)
    number = (number * b.index(op.taps[i].extent)) + counters[i];
  return number;
}

void fill_with_zeros(Expr start, int64_t words, int lanes) {
  loop::Builder& b = start.builder();
  b.loop(b.index(0), b.index(words), lanes,
         [&](Expr k) { b.store(advance(start, k, kWord), b.integer({Scalar::I32, lanes}, 0)); });
}

}  // namespace

int64_t strip_bytes(const MatrixTiling& tiling) { return tiling.rows * row_bytes(tiling); }

MatrixKernel::MatrixKernel(KernelBuilder& b, const Fusion& fusion, const Contraction& op,
                           const MatrixTiling& tiling)
    : b_(b),
      fusion_(fusion),
      op_(op),
      tiling_(tiling),
      steps_(ceil_divide(tiling.depth, int64_t{tiling.side})),
      tap_words_(op.depth.extent.constant()),
      strips_(b.reserve_scratch(tiling.strips_per_block * strip_bytes(tiling))) {
  if (std::ranges::any_of(op.taps, [](const DepthAxis& tap) { return tap.bound.has_value(); }))
    zeros_ = b.reserve_scratch(round_up(tap_words_, tiling.lanes) * kWord);
  if (tiling.depth % tiling.side != 0) last_step_ = b.reserve_scratch(step_bytes());
}

void MatrixKernel::pack_rows(Expr left, Expr first, Expr count) {
  if (zeros_) fill_with_zeros(zeros_, tap_words_, tiling_.lanes);
  if (last_step_) fill_with_zeros(last_step_, step_bytes() / kWord, tiling_.lanes);
  tiling_.unit == MatrixUnit::Amx ? pack_for_tiles(left, first, count)
                                  : pack_in_pairs(left, first, count);
}

// The rest of the last tile's rows stay as they are: nothing reads their sums.
void MatrixKernel::pack_for_tiles(Expr left, Expr first, Expr count) {
  b_.loop(count, [&](Expr row) {
    const Expr line = advance(strips_, row, row_bytes(tiling_));
    // Both operands need zeros after the depth, since what lies there may be a NaN.
    if (last_step_)
      fill_with_zeros(advance(line, (steps_ - 1) * kTileRowBytes), tiling_.side, tiling_.lanes);
    for_each_tap(b_, op_, [&](const std::vector<Expr>& counters) {
      const Expr from =
          row_pointer(fusion_, op_, {.left = left, .zeros = zeros_}, first + row, counters);
      const Expr to = advance(line, tap_number(b_, op_, counters), tap_words_ * kWord);
      for_each_vector(
          b_.index(0), b_.index(tap_words_), tap_words_, tiling_.lanes, [&](Expr k, Lanes lanes) {
            store_lanes(advance(to, k, kWord), 1,
                        load_lanes(Scalar::I32, advance(from, k, kWord), 1, lanes), lanes);
          });
    });
  });
}

// A last row without a partner is paired with itself.
void MatrixKernel::pack_in_pairs(Expr left, Expr first, Expr count) {
  const int64_t step = tiling_.rows * kPairBytes;
  const int64_t tap_steps = tap_words_ / 2;
  b_.loop(b_.index(0), count, 2, [&](Expr row) {
    const Expr strip = advance(strips_, quotient(row, tiling_.rows), strip_bytes(tiling_));
    const Expr line = advance(strip, remainder(row, b_.index(tiling_.rows)), kPairBytes);
    for_each_tap(b_, op_, [&](const std::vector<Expr>& counters) {
      const auto source = [&](Expr own) {
        return row_pointer(fusion_, op_, {.left = left, .zeros = zeros_}, first + own, counters);
      };
      const Expr upper = source(row);
      const Expr lower = source(min(row + 1, count - 1));
      const Expr to = advance(line, tap_number(b_, op_, counters), tap_steps * step);
      for_each_vector(b_.index(0), b_.index(tap_steps), tap_steps, 2, [&](Expr k, Lanes lanes) {
        const auto read = [&](Expr from) {
          return load_lanes(Scalar::I64, advance(from, k, kPairBytes), 1, lanes);
        };
        const std::vector<Expr> steps = loop::transposed({read(upper), read(lower)});
        const Expr place = advance(to, k, step);
        b_.store(place, steps[0]);
        if (!lanes.active) b_.store(advance(place, step), steps[1]);
      });
    });
  });
}

// A whole tile would reach past the panel's end.
void MatrixKernel::start_panel(Expr panel) {
  panel_ = panel;
  if (!last_step_) return;
  const Expr tail = advance(panel, (steps_ - 1) * step_bytes());
  b_.loop(b_.index(0), b_.index(tiling_.depth % tiling_.side * tiling_.width), tiling_.lanes,
          [&](Expr k) {
            b_.store(advance(last_step_, k, kWord),
                     b_.load({Scalar::I32, tiling_.lanes}, advance(tail, k, kWord)));
          });
}

void MatrixKernel::multiply(Expr strip, int rows, Expr sums) {
  tiling_.unit == MatrixUnit::Amx ? multiply_tiles(strip, rows, sums)
                                  : multiply_pairs(strip, rows, sums);
}

void MatrixKernel::prefetch(Expr strip, Expr step) {
  const int64_t sharers = extent_of(fusion_, op_.rows).is_constant()
                              ? tiling_.strips_per_block
                              : std::min(tiling_.strips_per_block, kAssumedStrips);
  const int64_t share = ceil_divide(step_bytes(), sharers);
  const Expr start =
      advance(advance(panel_, panel_bytes(tiling_)), min(strip, sharers - 1), steps_ * share);
  for (int64_t at = 0; at < share; at += runtime::kBufferAlignment)
    b_.prefetch(advance(advance(start, step, share), at));
}

// Two by two tiles of sums and their operands fill the eight registers.
void MatrixKernel::multiply_tiles(Expr strip, int rows, Expr sums) {
  const int64_t down = rows / kTileRows;
  const int64_t across = tiling_.width / tiling_.side;
  const int64_t left_stride = row_bytes(tiling_);
  const int64_t stride = tiling_.width * kWord;  // In the panel, and among the sums.
  std::vector<Variable> tiles;
  for (int64_t i = 0; i < down * across; ++i) tiles.emplace_back(loop::zero_tile(b_));
  b_.loop(b_.index(steps_), [&](Expr step) {
    const Expr left = advance(advance(strips_, strip, strip_bytes(tiling_)), step, kTileRowBytes);
    Expr right = advance(panel_, step, step_bytes());
    if (last_step_) right = select(step < steps_ - 1, right, last_step_);
    // All loads come first, and so get a register each: the CPU does not rename tiles.
    std::vector<Expr> lefts(down);
    std::vector<Expr> rights(across);
    for (int64_t i = 0; i < std::max(down, across); ++i) {
      if (i < down) lefts[i] = load_tile(advance(left, i * kTileRows * left_stride), left_stride);
      if (i < across) rights[i] = load_tile(advance(right, i * kTileRowBytes), stride);
    }
    for (int64_t i = 0; i < down * across; ++i)
      tiles[i].set(multiply_matrices(matrix_type(op_), lefts[i / across], rights[i % across],
                                     tiles[i].get()));
    prefetch(strip, step);
  });
  for (int64_t i = 0; i < down; ++i)
    for (int64_t j = 0; j < across; ++j)
      store_tile(advance(sums, (i * kTileRows * stride) + (j * kTileRowBytes)), stride,
                 tiles[(i * across) + j].get());
}

// Up to 24 sums, the strip's four vectors, and one of the panel's at a time.
void MatrixKernel::multiply_pairs(Expr strip, int rows, Expr sums) {
  const loop::Type words = {Scalar::I32, tiling_.lanes};
  const loop::Type type = {memory_scalar(op_.dtype), tiling_.lanes};
  const int64_t down = rows / 2;
  const int64_t across = tiling_.width / 2;
  std::vector<Variable> squares;
  for (int64_t i = 0; i < down * across; ++i) squares.emplace_back(b_.number(type, 0));
  b_.loop(b_.index(steps_), [&](Expr step) {
    const Expr left =
        advance(advance(strips_, strip, strip_bytes(tiling_)), step, tiling_.rows * kPairBytes);
    const Expr right = advance(panel_, step, step_bytes());
    std::vector<Expr> pairs(down);
    for (int64_t i = 0; i < down; ++i) pairs[i] = b_.load(words, advance(left, i * 2 * kPairBytes));
    for (int64_t j = 0; j < across; ++j) {
      const Expr columns = b_.load(words, advance(right, j * 2 * kPairBytes));
      for (int64_t i = 0; i < down; ++i) {
        const Variable& sum = squares[(i * across) + j];
        sum.set(multiply_matrices(matrix_type(op_), pairs[i], columns, sum.get()));
      }
    }
    prefetch(strip, step);
  });
  // Two squares side by side hold four columns of two rows.
  for (int64_t i = 0; i < down; ++i) {
    for (int64_t j = 0; j < across; j += 2) {
      const Expr first = squares[(i * across) + j].get();
      const Expr second = squares[(i * across) + j + 1].get();
      const int64_t place = ((2 * i * tiling_.width) + (2 * j)) * kWord;
      b_.store(advance(sums, place), b_.pure(Opcode::ZipEven, type, {first, second}, 2));
      b_.store(advance(sums, place + (tiling_.width * kWord)),
               b_.pure(Opcode::ZipOdd, type, {first, second}, 2));
    }
  }
}

}  // namespace onnxc::codegen::cpu
