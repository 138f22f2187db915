#include "codegen/cpu/generators/matrix_contraction.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>
#include <vector>

#include "base/support/checked.h"
#include "base/target/amx.h"
#include "codegen/cpu/generators/gemv.h"
#include "codegen/cpu/generators/matrix_kernel.h"
#include "codegen/fusion/elementwise.h"
#include "codegen/fusion/point.h"
#include "codegen/loop/matrices.h"

namespace onnxc::codegen::cpu {
namespace {

using loop::Expr;
using loop::Opcode;

constexpr int64_t kWord = kMatrixWordBytes;

// With less, copying the rows or the idle part of each instruction costs more than the unit saves.
constexpr int64_t kLeastDepth = 16;  // In words, as the next two.
constexpr int64_t kLeastDepthOfTap = 4;
// Longer sums need blocks of depth, to stay in the cache and, in floats, accurate.
constexpr int64_t kMostDepth = 8192;
constexpr int64_t kMostRowsInBlock = 256;

// The panels as the generators with dot products know them.
Tiling as_one_row(const Contraction& op, const MatrixTiling& tiling) {
  return {.vectors = static_cast<int>(tiling.width / tiling.lanes),
          .lanes = tiling.lanes,
          .block_depth = op.depth.extent.constant()};
}

std::optional<MatrixTiling> tiling_for_amx(int64_t rows, int64_t columns) {
  constexpr int kSide = loop::kTileRows;
  if (rows < kSide / 2 || columns < kSide) return std::nullopt;
  return {{.side = kSide, .rows = 2 * kSide, .width = columns > kSide ? 2 * kSide : kSide}};
}

// Twelve columns take fewer loads than eight, unless many of them stay idle.
std::optional<MatrixTiling> tiling_for_mmla(int64_t rows, int64_t columns, int64_t tap_words) {
  if (rows < 4 || columns < 8 || tap_words % 2 != 0) return std::nullopt;
  const bool wide = round_up(columns, 12) * 8 < round_up(columns, 8) * 9;
  return {{.side = 2, .rows = 8, .width = wide ? 12 : 8}};
}

// A task is one panel for one block of rows.
class MatrixGenerator {
 public:
  MatrixGenerator(const Fusion& fusion, const Contraction& op, const MatrixTiling& tiling)
      : fusion_(fusion),
        op_(op),
        tiling_(tiling),
        rows_(extent_of(fusion, op.rows)),
        columns_(fusion.extents.back() / op.groups),
        panels_(ceil_divide(columns_, Dim(tiling.width))),
        block_rows_(tiling.strips_per_block * tiling.rows),
        blocks_(ceil_divide(rows_, Dim(block_rows_))),
        kernel_(b_, fusion, op, tiling),
        sums_(b_.reserve_scratch(tiling.rows * tiling.width * kWord)) {}

  GeneratedKernel generate() {
    // GEMV reads AMX's panels. Arm's two rows take no more instructions than one.
    const Tiling one_row = as_one_row(op_, tiling_);
    const bool has_gemv = tiling_.unit == MatrixUnit::Amx && suits_gemv(fusion_, op_, one_row);
    b_.when(
        is_equal(b_.index(has_gemv ? rows_ : 0), 1), [&] { emit_gemv(b_, fusion_, op_, one_row); },
        [&] {
          b_.for_each_stretch(panels_, kMaxExtent, [&](Expr block, Expr first, Expr end) {
            emit_block(block, first, end);
          });
        });
    const Dim batches = extent_of(fusion_, op_.batch) * op_.groups;
    const bool is_float = op_.multiply_add == Opcode::DotBf16;
    return b_.finish(
        fmt::format("{}{} {}-{}x{}", is_float ? "" : "int-",
                    op_.taps.empty() ? "matmul" : "convolution",
                    tiling_.unit == MatrixUnit::Amx ? "amx" : "mmla", tiling_.rows, tiling_.width),
        batches * blocks_ * panels_,
        batches * rows_ * columns_ * tiling_.depth * 2 * (is_float ? 2 : 4));
  }

 private:
  // The results of one strip and one panel.
  struct Patch {
    Coordinate batch;
    Expr first_column;  // Of its group.
    Expr column;        // Within the group.
    Expr row;
    Expr height;
  };

  void emit_block(Expr block, Expr first_panel, Expr end_panel) {
    const Expr blocks = b_.index(max(blocks_, 1));
    const Expr matrix = quotient(block, blocks);
    const Coordinate batch = {op_.batch, quotient(matrix, b_.index(op_.groups))};
    const Expr group = remainder(matrix, b_.index(op_.groups));
    const Expr first_row = remainder(block, blocks) * block_rows_;
    const Expr count = min(b_.index(rows_) - first_row, block_rows_);
    b_.unless_prepared(block, [&] {
      const Expr offset = offset_of(batch, fusion_.extents, op_.left.strides) +
                          (group * b_.index(op_.left.strides.back()));
      kernel_.pack_rows(advance(b_.buffer(op_.left.buffer), offset, kWord), first_row, count);
    });
    b_.loop(first_panel, end_panel, 1, [&](Expr panel) {
      kernel_.start_panel(advance(b_.buffer(op_.right.buffer), (matrix * b_.index(panels_)) + panel,
                                  panel_bytes(tiling_)));
      b_.loop(quotient(count + (tiling_.rows - 1), tiling_.rows), [&](Expr strip) {
        const Patch patch = {.batch = batch,
                             .first_column = group * b_.index(columns_),
                             .column = panel * tiling_.width,
                             .row = first_row + (strip * tiling_.rows),
                             .height = min(count - (strip * tiling_.rows), tiling_.rows)};
        b_.loop(patch.height, [&](Expr row) {
          point_at(patch, row, patch.column, {static_cast<int>(tiling_.width)}).prefetch(op_.rows);
        });
        multiply(strip, patch.height, heights());
        finish(patch);
      });
    });
  }

  // The heights of a strip that have code of their own, tallest first.
  std::vector<int> heights() const {
    std::vector<int> heights;
    if (rows_.is_constant()) {
      const auto last = static_cast<int>(round_up(rows_.constant() % tiling_.rows, tiling_.side));
      if (rows_.constant() >= tiling_.rows && last != tiling_.rows) heights.push_back(tiling_.rows);
      if (last != 0) heights.push_back(last);
    } else {
      for (int rows = tiling_.rows; rows >= tiling_.side; rows /= 2) heights.push_back(rows);
    }
    return heights;
  }

  void multiply(Expr strip, Expr height, std::span<const int> heights) {
    const auto tallest = [&] { kernel_.multiply(strip, heights.front(), sums_); };
    if (heights.size() == 1) return tallest();
    b_.when(heights[1] < height, tallest, [&] { multiply(strip, height, heights.subspan(1)); });
  }

  // Whole panels take several rows at once, so that long epilogues overlap.
  void finish(const Patch& patch) {
    const auto vectors = static_cast<int>(tiling_.width / tiling_.lanes);
    const auto whole = [&] {
      const int rows = std::max(kChains / vectors, 1);
      b_.loop(b_.index(0), patch.height, rows, [&](Expr row) {
        b_.interleave(rows * vectors, [&](int i) {
          finish_at(patch, i < vectors ? row : min(row + (i / vectors), patch.height - 1),
                    patch.column + (i % vectors * tiling_.lanes), {tiling_.lanes});
        });
      });
    };
    if (columns_ % tiling_.width == 0) return whole();
    const Expr end = b_.index(columns_);
    b_.when((patch.column + tiling_.width <= end) & (panels_ == 1 ? 0 : 1), whole, [&] {
      b_.loop(patch.height, [&](Expr row) {
        for_each_vector(patch.column, end, columns_, tiling_.lanes,
                        [&](Expr column, Lanes lanes) { finish_at(patch, row, column, lanes); });
      });
    });
  }

  void finish_at(const Patch& patch, Expr row, Expr column, Lanes lanes) {
    const Expr place =
        advance(advance(sums_, row, tiling_.width * kWord), column - patch.column, kWord);
    Point point = point_at(patch, row, column, lanes);
    point.define_anchor(b_.load({memory_scalar(op_.dtype), tiling_.lanes}, place));
    point.store_all();
  }

  Point point_at(const Patch& patch, Expr row, Expr column, Lanes lanes) const {
    const Axes last = {static_cast<int>(fusion_.extents.size()) - 1};
    return {fusion_,
            {patch.batch, {op_.rows, patch.row + row}, {last, patch.first_column + column}},
            lanes};
  }

  const Fusion& fusion_;
  const Contraction& op_;
  const MatrixTiling& tiling_;
  Dim rows_;
  Dim columns_;  // Of one group.
  Dim panels_;
  int64_t block_rows_;
  Dim blocks_;
  KernelBuilder b_;
  MatrixKernel kernel_;
  Expr sums_;
};

}  // namespace

std::optional<MatrixTiling> choose_matrix_tiling(const Fusion& fusion, const Contraction& op,
                                                 const Target& target, bool is_for_host) {
  const bool has_instruction = op.multiply_add == Opcode::DotMixedBytes ||
                               op.multiply_add == Opcode::DotSignedBytes ||
                               op.multiply_add == Opcode::DotBf16;
  if (target.matrix_unit == MatrixUnit::None || !has_instruction || !op.packed || op.encoding ||
      op.depth.left_stride != 1)
    return std::nullopt;
  const int64_t tap_words = op.depth.extent.constant();
  const int64_t depth = saturating_multiply(tap_count(op).constant(), tap_words);
  if (tap_words < kLeastDepthOfTap || depth < kLeastDepth || depth > kMostDepth)
    return std::nullopt;

  const Dim rows = extent_of(fusion, op.rows);
  const int64_t columns = (fusion.extents.back() / op.groups).constant();
  const bool is_amx = target.matrix_unit == MatrixUnit::Amx;
  std::optional<MatrixTiling> tiling = is_amx
                                           ? tiling_for_amx(rows.range().max, columns)
                                           : tiling_for_mmla(rows.range().max, columns, tap_words);
  if (!tiling || (is_amx && is_for_host && !request_amx().empty())) return std::nullopt;
  tiling->unit = target.matrix_unit;
  tiling->lanes = static_cast<int>(target.vector_bytes / kWord);
  tiling->depth = depth;
  // A block stays in the second-level cache while the panels pass. Blocks are about equal.
  const int64_t most = std::clamp<int64_t>(target.l2_bytes / 4 / strip_bytes(*tiling), 1,
                                           kMostRowsInBlock / tiling->rows);
  const int64_t strips =
      rows.is_constant() ? ceil_divide(rows.constant(), int64_t{tiling->rows}) : most;
  tiling->strips_per_block = ceil_divide(strips, ceil_divide(strips, most));
  return tiling;
}

PanelLayout matrix_panel_layout(const Fusion& fusion, const Contraction& op,
                                const MatrixTiling& tiling, DType stored, PanelLayout::Axis parts) {
  PanelLayout layout = panel_layout(fusion, op, as_one_row(op, tiling), stored, parts);
  if (tiling.unit == MatrixUnit::Amx) return layout;
  // Each column has two words side by side.
  ONNXC_CHECK(layout.depth.stride == parts.extent * parts.stride);
  layout.parts.extent *= 2;
  layout.depth = {layout.depth.extent / 2, layout.depth.stride * 2};
  layout.block_depth = layout.depth.extent;
  return layout;
}

GeneratedKernel generate_matrix_contraction(const Fusion& fusion, const Contraction& op,
                                            const MatrixTiling& tiling) {
  return MatrixGenerator(fusion, op, tiling).generate();
}

}  // namespace onnxc::codegen::cpu
