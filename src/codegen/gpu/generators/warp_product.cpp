#include "codegen/gpu/generators/warp_product.h"

#include <algorithm>

#include "codegen/fusion/elementwise.h"

namespace onnxc::codegen::gpu {
namespace {

using loop::Expr;
using loop::Scalar;
using loop::Variable;
using loop::vector_of;

// For FMA a warp is a grid of threads, each with every eighth row and every fourth column.
constexpr int kGridRows = 8;
constexpr int kGridColumns = 4;

// In the sums of an mma, a thread has two neighbouring columns of two rows this far apart.
constexpr int kSecondRow = 8;

// A block that may have to start again keeps where it started.
constexpr int kSecondAttemptRegisters = 40;

}  // namespace

// The padding puts the rows that a warp stores at once into different banks.
int sums_pitch(const Tiling& tiling) {
  return tiling.columns + (tiling.multiplier == Multiplier::Fma ? kGridColumns : kFragmentColumns);
}

int product_registers(const Contraction& op, const Tiling& tiling) {
  const int sums = tiling.warp_rows * tiling.warp_columns / kWarpSize * bit_width(op.dtype) / 32;
  const int all_sums = tiling.steps_in_a_sum != 0 ? 2 * sums : sums;
  const int slice = (tiling.warp_rows + tiling.warp_columns) * kSliceBytes / 4 / kWarpSize;
  switch (tiling.multiplier) {
    case Multiplier::Fma:
      return all_sums + (((tiling.warp_rows / kGridRows) + (tiling.warp_columns / kGridColumns)) *
                         kChunkBytes / 4);
    case Multiplier::TensorCores:
      return all_sums + (2 * slice);
    case Multiplier::SplitTf32:
      return all_sums + (4 * slice) + kSecondAttemptRegisters;
  }
  ONNXC_UNREACHABLE();
}

WarpProduct::WarpProduct(KernelBuilder& b, const Contraction& op, const Tiling& tiling)
    : b_(b),
      op_(op),
      tiling_(tiling),
      down_(tiling.warp_rows / (tiling.multiplier == Multiplier::Fma ? kGridRows : kFragmentRows)),
      across_(tiling.warp_rows * tiling.warp_columns / kWarpSize / kLanes / down_) {
  const int warps_across = tiling.columns / tiling.warp_columns;
  warp_row_ = quotient(b.warp(), warps_across) * tiling.warp_rows;
  warp_column_ = (b.warp() & (warps_across - 1)) * tiling.warp_columns;
  const Expr lane = b.lane();
  if (tiling.multiplier == Multiplier::Fma) {
    // Each four lanes are a square, whose pairs share their reads of both operands.
    row_ = warp_row_ + ((lane & 1) | ((lane >> 1) & 6));
    column_ = warp_column_ + (((lane >> 1) & 1) | ((lane >> 3) & 2));
  } else {
    row_ = warp_row_ + (lane >> 2);
    column_ = warp_column_ + ((lane & 3) * 2);
  }
  for (int i = 0; i < down_ * across_; ++i)
    sums_.emplace_back(b.number({register_scalar(op.dtype), kLanes}, 0));
}

void WarpProduct::clear() const {
  for (const Variable& sum : sums_) sum.set(b_.number({register_scalar(op_.dtype)}, 0));
}

void WarpProduct::begin(const Stage& first) {
  if (tiling_.multiplier != Multiplier::TensorCores) return;
  for (const Expr fragment : load_slice(first, 0)) fragments_.emplace_back(fragment);
}

void WarpProduct::multiply(const Stage& stage, const std::function<Stage()>& next,
                           Expr is_careful) {
  switch (tiling_.multiplier) {
    case Multiplier::TensorCores:
      multiply_on_tensor_cores(stage, next);
      return;
    case Multiplier::SplitTf32:
      b_.when(is_careful, [&] { multiply_carefully(stage); }, [&] { multiply_split(stage); });
      break;
    case Multiplier::Fma:
      multiply_by_fma(stage);
      break;
  }
  next();
}

std::vector<Expr> WarpProduct::load_slice(const Stage& stage, int slice) const {
  std::vector<Expr> fragments;
  for (int row = 0; row < tiling_.warp_rows; row += kFragmentRows)
    fragments.push_back(load_left_fragment(b_, stage.left, warp_row_, row, slice));
  for (int column = 0; column < tiling_.warp_columns; column += 2 * kFragmentColumns)
    for (const Expr fragment : load_right_fragments(b_, stage.right, warp_column_, column, slice))
      fragments.push_back(fragment);
  return fragments;
}

// Each slice is loaded while the one before it is multiplied, across stages too.
void WarpProduct::multiply_on_tensor_cores(const Stage& stage,
                                           const std::function<Stage()>& next) const {
  const loop::MatrixType type = matrix_type_of(op_.left.dtype).value_or(loop::MatrixType::Tf32);
  const int slices = tiling_.step_bytes / kSliceBytes;
  for (int slice = 0; slice < slices; ++slice) {
    const std::vector<Expr> following =
        slice + 1 < slices ? load_slice(stage, slice + 1) : load_slice(next(), 0);
    std::vector<Expr> fragments;
    for (int i = 0; i < std::ssize(fragments_); ++i) {
      const Expr fragment = fragments_[i].get();
      const bool rounds = (i < down_ ? op_.left : op_.right).rounds_to_tf32;
      fragments.push_back(rounds ? round_to_tf32(bitcast(fragment, Scalar::F32)) : fragment);
      fragments_[i].set(following[i]);
    }
    for (int i = 0; i < std::ssize(sums_); ++i)
      sums_[i].set(matrix_multiply(type, fragments[i / across_], fragments[down_ + (i % across_)],
                                   sums_[i].get()));
  }
}

void WarpProduct::multiply_split(const Stage& stage) const {
  const int slices = tiling_.step_bytes / kSliceBytes;
  std::vector<std::vector<SplitFragment>> right(across_);
  for (int column = 0; column < across_; column += 2) {
    for (int slice = 0; slice < slices; ++slice) {
      const auto pair =
          load_right_fragments(b_, stage.right, warp_column_, column * kFragmentColumns, slice);
      for (int i = 0; i < 2; ++i) right[column + i].push_back(split_tf32(pair.at(i)));
    }
  }
  for (int row = 0; row < down_; ++row) {
    // Or else ptxas may load all rows at once, and spill.
    if (row != 0) warp_barrier(b_);
    std::vector<SplitFragment> left;
    for (int slice = 0; slice < slices; ++slice)
      left.push_back(
          split_tf32(load_left_fragment(b_, stage.left, warp_row_, row * kFragmentRows, slice)));
    for (int column = 0; column < across_; ++column) {
      const Variable& sum = sums_[(row * across_) + column];
      sum.set(add_split_products(sum.get(), left, right[column]));
    }
  }
}

// Into the sums of the tensor cores. It is short rather than fast.
void WarpProduct::multiply_carefully(const Stage& stage) const {
  b_.loop(b_.i32(0), b_.i32(tiling_.step_bytes), sizeof(float), [&](Expr byte) {
    const auto read = [&](const SharedTile& tile, Expr first, int line) {
      return b_.load({Scalar::F32}, tile.at(first, byte, line));
    };
    std::vector<Expr> right;
    for (int column = 0; column < tiling_.warp_columns; column += kFragmentColumns) {
      const Expr even = read(stage.right, column_, column);
      const Expr odd = read(stage.right, column_, column + 1);
      right.push_back(vector_of({even, odd, even, odd}));
    }
    for (int row = 0; row < down_; ++row) {
      const Expr upper = read(stage.left, row_, row * kFragmentRows);
      const Expr lower = read(stage.left, row_, (row * kFragmentRows) + kSecondRow);
      const Expr left = vector_of({upper, upper, lower, lower});
      for (int column = 0; column < across_; ++column) {
        const Variable& sum = sums_[(row * across_) + column];
        sum.set(multiply_add(left, right[column], sum.get()));
      }
    }
  });
}

void WarpProduct::multiply_by_fma(const Stage& stage) const {
  const Scalar scalar = register_scalar(op_.dtype);
  const loop::Type chunk = {memory_scalar(op_.left.dtype),
                            kChunkBytes / static_cast<int>(element_bytes(op_.left.dtype))};
  b_.loop(b_.i32(0), b_.i32(tiling_.step_bytes), kChunkBytes, [&](Expr byte) {
    std::vector<Expr> columns;
    for (int column = 0; column < tiling_.warp_columns; column += kGridColumns)
      columns.push_back(b_.load(chunk, stage.right.at(column_, byte, column)));
    std::vector<Expr> rows;
    for (int row = 0; row < tiling_.warp_rows; row += kGridRows)
      rows.push_back(b_.load(chunk, stage.left.at(row_, byte, row)));
    for (int k = 0; k < chunk.lanes; ++k) {
      const auto element = [&](Expr line) { return convert(extract(line, k), scalar); };
      for (int column = 0; column < across_; ++column) {
        std::vector<Expr> lanes;
        for (int lane = 0; lane < kLanes; ++lane)
          lanes.push_back(element(columns[(column * kLanes) + lane]));
        const Expr right = vector_of(lanes);
        for (int row = 0; row < down_; ++row) {
          const Variable& sum = sums_[(row * across_) + column];
          sum.set(multiply_add(element(rows[row]), right, sum.get()));
        }
      }
    }
  });
}

void WarpProduct::store_sums(Expr to) const {
  const int64_t bytes = element_bytes(op_.dtype);
  const int pitch = sums_pitch(tiling_);
  const Expr first = advance(to, (row_ * pitch) + column_, bytes);
  const auto store = [&](int row, int column, Expr value) {
    b_.store(advance(first, ((row * pitch) + column) * bytes), value);
  };
  for (int i = 0; i < std::ssize(sums_); ++i) {
    const Expr sum = sums_[i].get();
    const int row = i / across_;
    const int column = i % across_;
    if (tiling_.multiplier == Multiplier::Fma) {
      for (int lane = 0; lane < kLanes; ++lane)
        store(row * kGridRows, ((column * kLanes) + lane) * kGridColumns, extract(sum, lane));
    } else {
      for (int half = 0; half < 2; ++half)
        store((row * kFragmentRows) + (half * kSecondRow), column * kFragmentColumns,
              part_of(sum, 2 * half, 2));
    }
  }
}

}  // namespace onnxc::codegen::gpu
