#include "codegen/cpu/generators/contraction.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/support/checked.h"
#include "codegen/cpu/generators/gemv.h"
#include "codegen/cpu/generators/kernel_builder.h"
#include "codegen/cpu/generators/micro_kernel.h"
#include "codegen/cpu/generators/tile_epilogue.h"
#include "codegen/fusion/elementwise.h"
#include "codegen/fusion/point.h"

namespace onnxc::codegen::cpu {
namespace {

using loop::Expr;
using loop::Variable;

// Among the heights of tiles: one row that reads an encoded panel itself.
constexpr int kDecodedRow = 0;

// The loops around the micro-kernel. A task is one panel for one block of rows:
//
//   for each sweep of panels in the call's tasks
//     for each block of depth
//       for each panel of the sweep
//         for each tile of the block of rows
//
// Rows are shared out evenly, so that no tile is thin: 49 = 4 * 6 + 5 * 5.
class ContractionGenerator {
 public:
  ContractionGenerator(const Fusion& fusion, const Contraction& op, const Tiling& tiling)
      : fusion_(fusion),
        op_(op),
        tiling_(tiling),
        epilogue_(fusion, op, tiling),
        size_(element_bytes(op.dtype)),
        vector_{memory_scalar(op.dtype), tiling.lanes},
        rows_(extent_of(fusion, op.rows)),
        columns_(fusion.extents.back() / op.groups),
        tiles_(ceil_divide(rows_, Dim(tiling.rows))),
        row_blocks_(ceil_divide(tiles_, Dim(tiling.tiles_per_block))),
        tiles_per_block_(ceil_divide(tiles_, max(row_blocks_, 1))),
        panels_(ceil_divide(columns_, Dim(tiling.width()))),
        blocks_(max(ceil_divide(op.depth.extent, Dim(tiling.block_depth)), 1)) {}

  GeneratedKernel generate() {
    const int64_t parked_tiles =
        blocks_ == 1 ? 1 : tiling_.tiles_per_block * tiling_.panels_per_sweep;
    parking_ = b_.reserve_scratch(parked_tiles * tile_bytes());
    if (!op_.packed || op_.encoding)
      panel_copy_ =
          b_.reserve_scratch(tap_count(op_) * tiling_.block_depth * tiling_.width() * size_);
    if (std::any_of(op_.taps.begin(), op_.taps.end(),
                    [](const DepthAxis& tap) { return tap.bound; }))
      emit_zeros();
    b_.when(
        is_equal(b_.index(suits_gemv(fusion_, op_, tiling_) ? rows_ : 0), 1),
        [&] { emit_gemv(b_, fusion_, op_, tiling_); },
        [&] {
          b_.for_each_stretch(
              panels_, tiling_.panels_per_sweep,
              [&](Expr task_row, Expr first, Expr end) { emit_sweep(task_row, first, end); });
        });
    const Dim batches = extent_of(fusion_, op_.batch) * op_.groups;
    return b_.finish(
        name(), batches * row_blocks_ * panels_,
        batches * rows_ * columns_ * tap_count(op_) * op_.depth.extent * 2 * products_per_word());
  }

 private:
  std::string name() const {
    const bool by_dots = is_integer(op_.dtype) && op_.multiply_add != loop::Opcode::MultiplyAdd;
    const bool one_row = rows_ == 1 && suits_gemv(fusion_, op_, tiling_);
    const std::string tile = one_row ? fmt::format("vector-{}", tiling_.width())
                                     : fmt::format("{}x{}", tiling_.rows, tiling_.width());
    const std::string runs = op_.short_sums ? fmt::format("/runs-of-{}", op_.short_sums->run) : "";
    return fmt::format("{}{} {}{}", by_dots ? "int-" : "",
                       op_.taps.empty() ? "matmul" : "convolution", tile, runs);
  }

  // One panel, for one block of depth.
  struct Pass : PanelPlace {
    Expr block;
    Expr parking;
    TileOperands operands;
  };

  int64_t products_per_word() const {
    if (op_.multiply_add == loop::Opcode::MultiplyAdd) return 1;
    return op_.multiply_add == loop::Opcode::DotPairs || op_.multiply_add == loop::Opcode::DotBf16
               ? 2
               : 4;
  }
  int64_t tile_bytes() const { return tiling_.rows * tiling_.width() * size_; }
  Dim packed_bytes(Dim depth) const {
    const Dim steps = tap_count(op_) * depth * tiling_.width();
    return op_.encoding ? steps / op_.encoding->group * op_.encoding->group_bytes() : steps * size_;
  }
  bool decodes_in_registers() const { return op_.encoding && op_.taps.empty(); }
  Expr is_last(Expr block) { return is_equal(block, b_.index(blocks_ - 1)); }
  Expr fusion_column(const Pass& pass, Expr column) {
    return (pass.group * b_.index(columns_)) + column;
  }

  void emit_zeros() {
    const int64_t count = round_up(tiling_.block_depth, tiling_.lanes);
    zeros_ = b_.reserve_scratch(count * size_);
    b_.loop(b_.index(0), b_.index(count), tiling_.lanes,
            [&](Expr k) { b_.store(advance(zeros_, k, size_), b_.number(vector_, 0)); });
  }

  void emit_sweep(Expr task_row, Expr first_panel, Expr end_panel) {
    const Expr row_blocks = b_.index(max(row_blocks_, 1));
    const Expr matrix = quotient(task_row, row_blocks);
    const Expr first_tile = remainder(task_row, row_blocks) * b_.index(tiles_per_block_);
    const Expr tile_count = min(b_.index(tiles_per_block_), b_.index(tiles_) - first_tile);
    Pass pass;
    pass.batch = {op_.batch, quotient(matrix, b_.index(op_.groups))};
    pass.group = remainder(matrix, b_.index(op_.groups));
    const Expr left_offset = offset_of(pass.batch, fusion_.extents, op_.left.strides) +
                             (pass.group * b_.index(op_.left.strides.back()));
    const Expr left = advance(b_.buffer(op_.left.buffer), left_offset, size_);
    const auto packed_panel = [&](Expr panel, Expr block) {
      const Expr start =
          ((matrix * b_.index(panels_)) + panel) * b_.index(packed_bytes(op_.depth.extent));
      return advance(b_.buffer(op_.right.buffer),
                     start + (block * b_.index(packed_bytes(tiling_.block_depth))), 1);
    };

    b_.loop(b_.index(blocks_), [&](Expr block) {
      const Expr first_depth = block * tiling_.block_depth;
      const bool full_blocks = op_.depth.extent == blocks_ * tiling_.block_depth;
      pass.block = block;
      pass.operands.left = advance(left, first_depth * b_.index(op_.depth.left_stride), size_);
      pass.operands.zeros = zeros_;
      pass.operands.depth =
          full_blocks ? b_.index(tiling_.block_depth)
                      : min(b_.index(op_.depth.extent) - first_depth, tiling_.block_depth);
      b_.loop(first_panel, end_panel, 1, [&](Expr panel) {
        pass.column = panel * tiling_.width();
        pass.operands.panel =
            op_.packed ? packed_panel(panel, block) : copy_panel(pass, first_depth);
        if (op_.short_sums)
          pass.operands.block_number =
              (((matrix * b_.index(panels_)) + panel) * b_.index(blocks_)) + block;
        if (op_.packed) {
          const Expr next_sweep = select(is_last(block), packed_panel(end_panel, b_.index(0)),
                                         packed_panel(first_panel, block + 1));
          pass.operands.prefetch =
              select(panel + 1 < end_panel, packed_panel(panel + 1, block), next_sweep);
        }
        const int64_t tiles_per_panel = blocks_ == 1 ? 0 : tiling_.tiles_per_block;
        pass.parking = advance(parking_, (panel - first_panel) * tiles_per_panel, tile_bytes());
        const Expr one_row = is_equal(b_.index(decodes_in_registers() ? rows_ : 0), 1);
        b_.when(
            one_row, [&] { emit_rows(pass, b_.index(0), b_.index(1), {kDecodedRow}); },
            [&] { emit_tiles(pass, first_tile, tile_count); });
      });
    });
  }

  // While the tiles work on this panel, each prefetches its share of the next one.
  void emit_tiles(Pass pass, Expr first_tile, Expr count) {
    if (op_.encoding) pass.operands.panel = decode_panel(pass.operands);
    const Dim row_bytes = ceil_divide(packed_bytes(tiling_.block_depth),
                                      max(tap_count(op_), 1) * tiling_.block_depth);
    const Dim step = ceil_divide(row_bytes, max(tiles_per_block_, 1));
    const int64_t longest_step = ceil_divide(row_bytes.range().max, tiling_.fewest_tiles);
    b_.loop(count, [&](Expr tile) {
      Pass own = pass;
      if (op_.packed) {
        own.operands.prefetch_step = b_.index(step);
        own.operands.usual_prefetch_step = std::min(longest_step, tiling_.width() * size_);
        own.operands.prefetch =
            advance(pass.operands.prefetch,
                    tile * b_.index(step * tap_count(op_)) * pass.operands.depth, 1);
      }
      if (blocks_ != 1) own.parking = advance(pass.parking, tile, tile_bytes());
      emit_tile(own, first_tile + tile);
    });
  }

  // Several rows share the work of widening.
  Expr decode_panel(const TileOperands& encoded) {
    for_each_decoded_step(
        op_.encoding.value(), {tiling_.vectors, tiling_.lanes}, encoded.panel,
        encoded.depth * b_.index(tap_count(op_)), [&](Expr k, const std::vector<Expr>& weights) {
          for (int v = 0; v < tiling_.vectors; ++v)
            b_.store(advance(panel_copy_, (k * tiling_.width()) + (v * tiling_.lanes), size_),
                     weights[v]);
        });
    return panel_copy_;
  }

  Expr end_column(const Pass& pass) {
    return min(pass.column + tiling_.width(), b_.index(columns_));
  }

  Expr copy_panel(const Pass& pass, Expr first_depth) {
    const Dim column_stride = op_.right.strides.back();
    const Expr source = advance(b_.buffer(op_.right.buffer),
                                offset_of(pass.batch, fusion_.extents, op_.right.strides), size_);
    const Variable to(advance(panel_copy_, 0 - pass.column, size_));
    for_each_tap(b_, op_, [&](const std::vector<Expr>& counters) {
      Expr from = source;
      for (size_t i = 0; i < counters.size(); ++i)
        from = advance(from, counters[i] * b_.index(op_.taps[i].right_stride), size_);
      const Expr tap_start = to.get();
      to.set(advance(tap_start, pass.operands.depth * tiling_.width(), size_));
      if (op_.depth.right_stride == 1 && column_stride != 1 && column_stride != 0) {
        const Expr start =
            (fusion_column(pass, pass.column) * b_.index(column_stride)) + first_depth;
        copy_transposed({.from = advance(from, start, size_),
                         .from_stride = column_stride,
                         .to = advance(tap_start, pass.column, size_),
                         .to_stride = tiling_.width(),
                         .rows = pass.operands.depth,
                         .columns = end_column(pass) - pass.column},
                        vector_);
        return;
      }
      for_each_vector(
          pass.column, end_column(pass), columns_, tiling_.lanes, [&](Expr column, Lanes lanes) {
            const Expr top =
                advance(from, fusion_column(pass, column) * b_.index(column_stride), size_);
            b_.loop(pass.operands.depth, [&](Expr k) {
              const Expr row =
                  advance(top, (first_depth + k) * b_.index(op_.depth.right_stride), size_);
              b_.store(advance(advance(tap_start, column, size_), k * tiling_.width(), size_),
                       splat(load_lanes(vector_.scalar, row, column_stride, lanes), tiling_.lanes));
            });
          });
    });
    return panel_copy_;
  }

  // The heights that have code of their own, tallest first. A lower tile repeats its last row.
  std::vector<int> tile_heights() const {
    if (!rows_.is_constant()) {
      std::vector<int> heights = {tiling_.rows};
      for (const int lower : {tiling_.rows - 1, (tiling_.rows + 1) / 2})
        if (lower > 0 && lower < heights.back()) heights.push_back(lower);
      return heights;
    }
    const auto lowest = static_cast<int>(std::max<int64_t>((rows_ / tiles_).constant(), 1));
    return rows_ % tiles_ == 0 ? std::vector{lowest} : std::vector{lowest + 1, lowest};
  }

  void emit_tile(const Pass& pass, Expr tile) {
    const Expr lowest = b_.index(rows_ / max(tiles_, 1));
    const Dim taller_tiles = rows_ % max(tiles_, 1);
    const Expr taller = b_.index(taller_tiles);
    const Expr first_row = taller_tiles == 0 ? tile * lowest : (tile * lowest) + min(tile, taller);
    const Expr height = taller_tiles == 0 ? lowest : select(tile < taller, lowest + 1, lowest);

    b_.when(is_last(pass.block),
            [&] { b_.loop(height, [&](Expr row) { epilogue_.prefetch(pass, first_row + row); }); });
    emit_rows(pass, first_row, height, tile_heights());
  }

  void emit_rows(const Pass& pass, Expr first_row, Expr height, const std::vector<int>& heights) {
    const Variable finished(b_.integer({loop::Scalar::Bit}, 0));
    if (heights.front() == kDecodedRow) {
      TileOperands operands = pass.operands;
      operands.rows = {first_row};
      finish_or_park(pass, operands.rows, emit_decoded_sums(fusion_, op_, tiling_, operands),
                     finished);
    } else {
      emit_heights(pass, first_row, height, heights, 0, finished);
    }
    if (epilogue_.is_unrolled() && epilogue_.has_only_whole_panels()) return;
    b_.when(is_last(pass.block) & ~finished.get(),
            [&] { epilogue_.finish_parked(pass, first_row, height, pass.parking); });
  }

  void emit_heights(const Pass& pass, Expr first_row, Expr height, const std::vector<int>& heights,
                    size_t choice, const Variable& finished) {
    const int rows = heights[choice];
    const bool is_lowest = choice + 1 == heights.size();
    const bool exact = rows_.is_constant() || (is_lowest ? rows : rows - heights[choice + 1]) == 1;
    const auto emit = [&] {
      TileOperands operands = pass.operands;
      for (int row = 0; row < rows; ++row)
        operands.rows.push_back(first_row + (exact ? b_.index(row) : min(row, height - 1)));
      finish_or_park(pass, operands.rows, emit_sums(fusion_, op_, tiling_, operands), finished);
    };
    if (is_lowest) {
      emit();
    } else {
      b_.when(heights[choice + 1] < height, emit,
              [&] { emit_heights(pass, first_row, height, heights, choice + 1, finished); });
    }
  }

  // Sums wait in scratch for the next block of depth, or for the epilogue's loop.
  void finish_or_park(const Pass& pass, const std::vector<Expr>& rows, std::vector<Expr> sums,
                      const Variable& finished) {
    const auto slot = [&](size_t i) {
      return advance(pass.parking, static_cast<int64_t>(i) * tiling_.lanes * size_);
    };
    if (blocks_ != 1) {
      const std::vector<Variable> totals(sums.begin(), sums.end());
      b_.when(0 < pass.block, [&] {
        for (size_t i = 0; i < sums.size(); ++i) totals[i].set(sums[i] + b_.load(vector_, slot(i)));
      });
      for (size_t i = 0; i < sums.size(); ++i) sums[i] = totals[i].get();
    }
    b_.when(
        is_last(pass.block) & epilogue_.is_whole(pass) & (epilogue_.is_unrolled() ? 1 : 0),
        [&] {
          epilogue_.finish(pass, rows, sums);
          finished.set(b_.integer({loop::Scalar::Bit}, 1));
        },
        [&] {
          for (size_t i = 0; i < sums.size(); ++i) b_.store(slot(i), sums[i]);
        });
  }

  const Fusion& fusion_;
  const Contraction& op_;
  const Tiling& tiling_;
  TileEpilogue epilogue_;
  int64_t size_;
  loop::Type vector_;
  Dim rows_;
  Dim columns_;  // Of one group.
  Dim tiles_;
  Dim row_blocks_;
  Dim tiles_per_block_;
  Dim panels_;
  Dim blocks_;  // Of depth.
  KernelBuilder b_;
  Expr parking_;
  Expr panel_copy_;
  Expr zeros_;
};

}  // namespace

GeneratedKernel generate_contraction(const Fusion& fusion, const Contraction& op,
                                     const Tiling& tiling) {
  return ContractionGenerator(fusion, op, tiling).generate();
}

}  // namespace onnxc::codegen::cpu
