// The cost model for contractions.
#include <algorithm>
#include <limits>

#include "base/support/checked.h"
#include "codegen/cpu/generators/contraction.h"
#include "codegen/cpu/generators/short_sums.h"
#include "codegen/fusion/elementwise.h"

namespace onnxc::codegen::cpu {
namespace {

constexpr int64_t kAssumedExtent = 192;  // Stands in for a size that only a run knows.
constexpr int kMaxRows = 8;              // Each takes a general register for its pointer.
constexpr int kMaxVectors = 8;
constexpr int kMaxDecodedVectors = 3;  // Each takes registers for its packed words too.
constexpr int kVectorsPerStream = 2;   // One row reads several panels at once.
constexpr double kLatency = 4;         // Of a multiply-add, in cycles.
constexpr double kIssueWidth = 2;      // Multiply-adds in a cycle, and loads likewise.

// The depth of a block, about: its part of a panel is as large as the first-level cache. Taps get
// more, since each one costs a pointer for every row.
constexpr int64_t kLongestSum = 512;
constexpr int64_t kLongestSumOverTaps = 1152;
constexpr int64_t kDepthMultiple = 16;
constexpr int64_t kFewestTiles = 4;  // In a block of rows.
constexpr int64_t kMaxTiles = 64;
constexpr int64_t kColumnsPerSweep = 128;  // Their unfinished sums share the cache with the block.

int64_t estimate(Dim dim) {
  return std::max<int64_t>(dim.is_constant() ? dim.constant() : kAssumedExtent, 1);
}

// Cycles for one step of depth. Loads are counted a little even where they hide behind arithmetic.
double tile_cycles(double rows, double vectors) {
  const double loads = (rows + vectors) / kIssueWidth;
  return std::max({rows * vectors / kIssueWidth, loads, kLatency}) + (loads / 16);
}

// Beside the sums and one row of the panel: an element of the left operand, and where multiplying
// and adding are two instructions, a product. Without any such instruction the operands are split
// too.
int spare_registers(const Contraction& op, int vectors, const Target& target) {
  if (op.multiply_add == loop::Opcode::DotMixedBytes && target.integer_dot == IntegerDot::Pairs)
    return vectors + 3;
  if (op.multiply_add != loop::Opcode::DotPairs) return 1;
  return target.multiplies_pairs ? 2 : vectors + 3;
}

void choose_registers(Tiling& tiling, const Contraction& op, Dim row_count, Dim column_count,
                      const Target& target) {
  const int64_t rows = estimate(row_count);
  const int64_t columns = estimate(column_count);
  int most_vectors = op.encoding ? kMaxDecodedVectors : kMaxVectors;
  if (row_count == 1 && !op.encoding && tap_count(op) == 1) most_vectors = kVectorsPerStream;
  double best = std::numeric_limits<double>::infinity();
  for (int vectors = 1; vectors <= most_vectors; ++vectors) {
    const int sums = op.short_sums
                         ? most_short_sums(*op.short_sums, vectors, target)
                         : target.vector_registers - vectors - spare_registers(op, vectors, target);
    const int64_t fit = std::min(sums / vectors, kMaxRows);
    if (fit < 1) break;
    const int64_t tiles = ceil_divide(rows, fit);
    const int64_t panels = ceil_divide(columns, int64_t{vectors} * tiling.lanes);
    const double height = static_cast<double>(rows) / static_cast<double>(tiles);
    const double cycles =
        static_cast<double>(tiles) * static_cast<double>(panels) *
        (op.short_sums ? short_sum_cycles(height, vectors) : tile_cycles(height, vectors));
    if (cycles < best) {
      best = cycles;
      tiling.vectors = vectors;
      tiling.rows = static_cast<int>(row_count.is_constant() ? ceil_divide(rows, tiles) : fit);
    }
  }
}

// As a rule: a batch has one item, an image has many pixels, and a text may have few tokens.
int64_t fewest_rows(const Fusion& fusion, const Contraction& op) {
  constexpr int64_t kShortText = 12;
  constexpr int64_t kSmallSide = 16;
  int64_t rows = 1;
  for (const int axis : op.rows) {
    const Dim extent = fusion.extents[axis];
    const int64_t unknown = op.taps.size() > 1 && axis != 0 ? kSmallSide : 1;
    rows = saturating_multiply(rows, extent.is_constant() ? estimate(extent) : unknown);
  }
  return rows == 1 && extent_of(fusion, op.rows) != 1 ? kShortText : std::min(rows, kMaxExtent);
}

// A length of about `wanted` that cuts `depth` evenly.
int64_t even_block(Dim depth, int64_t wanted) {
  if (!depth.is_constant()) return round_up(wanted, kDepthMultiple);
  const int64_t extent = std::max<int64_t>(depth.constant(), 1);
  return std::min(extent,
                  round_up(ceil_divide(extent, ceil_divide(extent, wanted)), kDepthMultiple));
}

}  // namespace

Dim tap_count(const Contraction& op) {
  Dim count = 1;
  for (const DepthAxis& tap : op.taps) count = count * tap.extent;
  return count;
}

Tiling choose_tiling(const Fusion& fusion, const Contraction& op, const Target& target) {
  const int64_t size = element_bytes(op.dtype);
  const Dim columns = fusion.extents.back() / op.groups;
  Tiling tiling = {.lanes = static_cast<int>(target.vector_bytes / size)};
  choose_registers(tiling, op, extent_of(fusion, op.rows), columns, target);

  const int64_t taps = estimate(tap_count(op));
  const int64_t longest_sum = taps > 1 ? kLongestSumOverTaps : kLongestSum;
  tiling.block_depth = even_block(op.depth.extent, std::max(longest_sum / taps, kDepthMultiple));
  if (op.encoding) tiling.block_depth = round_up(tiling.block_depth, op.encoding->group);

  // A block of the left operand stays in cache while the panels pass. Where all of the panels fit
  // the second level, it is small enough for the first, and results are written nearly in order.
  const int64_t depth = estimate(op.depth.extent);
  const int64_t tile_bytes = tiling.rows * std::min(tiling.block_depth, depth) * size;
  const int64_t right_bytes =
      saturating_multiply(saturating_multiply(estimate(columns), taps), depth * size);
  const bool resident = op.packed && right_bytes <= target.l2_bytes / 2;
  const int64_t budget = resident ? target.l1_bytes / 2 : target.l2_bytes * 3 / 5;
  tiling.tiles_per_block =
      std::clamp(budget / tile_bytes, kFewestTiles, resident ? 2 * kFewestTiles : kMaxTiles);
  const int64_t tiles = ceil_divide(fewest_rows(fusion, op), int64_t{tiling.rows});
  tiling.fewest_tiles = ceil_divide(tiles, ceil_divide(tiles, tiling.tiles_per_block));
  tiling.alternates =
      op.packed && right_bytes > target.l2_bytes / 2 && right_bytes <= target.l2_bytes * 4;
  const bool blocked = op.depth.extent.range().max > tiling.block_depth;
  tiling.panels_per_sweep = blocked ? (kColumnsPerSweep / tiling.width()) + 1 : kMaxExtent;
  return tiling;
}

}  // namespace onnxc::codegen::cpu
