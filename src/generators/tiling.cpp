// The cost model for contractions.
#include <algorithm>
#include <cstdlib>
#include <limits>

#include "generators/contraction.h"
#include "generators/elementwise.h"
#include "support/checked.h"

namespace onnxc {
namespace {

int64_t knob(const char* name, int64_t value) {
  const char* v = std::getenv(name);
  return v ? std::atoll(v) : value;
}

constexpr int64_t kUsualExtent = 192;  // Stands in for a size that only a run knows.
constexpr int kMostRows = 8;           // Each takes a general register for its pointer.
constexpr int kMostVectors = 8;
constexpr double kLatency = 4;     // Of a multiply-add, in cycles.
constexpr double kIssueWidth = 2;  // Multiply-adds in a cycle, and loads likewise.

int64_t estimate(Dim dim) {
  return std::max<int64_t>(dim.is_constant() ? dim.constant() : kUsualExtent, 1);
}

// Cycles for one step of depth. Loads are counted a little even where they hide behind arithmetic.
double tile_cycles(double rows, double vectors) {
  const double loads = (rows + vectors) / kIssueWidth;
  return std::max({rows * vectors / kIssueWidth, loads, kLatency}) + (loads / 16);
}

void choose_registers(Tiling& tiling, Dim row_count, Dim column_count, const Target& target) {
  const int64_t rows = estimate(row_count);
  const int64_t columns = estimate(column_count);
  double best = std::numeric_limits<double>::infinity();
  for (int vectors = 1; vectors <= kMostVectors; ++vectors) {
    // The sums, one row of the panel, and one element of the left operand.
    const int64_t fit = std::min((target.vector_registers - vectors - 1) / vectors, kMostRows);
    if (fit < 1) break;
    const int64_t tiles = ceil_divide(rows, fit);
    const int64_t panels = ceil_divide(columns, int64_t{vectors} * tiling.lanes);
    double cycles = static_cast<double>(tiles) * static_cast<double>(panels) *
                    tile_cycles(static_cast<double>(rows) / static_cast<double>(tiles), vectors);
    if (vectors == knob("K_VEC", 0)) cycles *= 0.9;
    if (cycles < best) {
      best = cycles;
      tiling.vectors = vectors;
      tiling.rows = static_cast<int>(row_count.is_constant() ? ceil_divide(rows, tiles) : fit);
    }
  }
}

// The largest multiple of 16, about `wanted`, that cuts `depth` evenly.
int64_t even_block(Dim depth, int64_t wanted) {
  if (!depth.is_constant()) return round_up(wanted, 16);
  const int64_t extent = std::max<int64_t>(depth.constant(), 1);
  return std::min(extent, round_up(ceil_divide(extent, ceil_divide(extent, wanted)), 16));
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
  choose_registers(tiling, extent_of(fusion, op.rows), columns, target);

  const int64_t taps = estimate(tap_count(op));
  const int64_t longest_sum = taps > 1 ? knob("K_KCT", 1152) : knob("K_KC", 512);
  tiling.block_depth = even_block(op.depth.extent, std::max<int64_t>(longest_sum / taps, 16));

  // A block of the left operand stays in cache while the panels pass. Where all of the panels fit
  // the second level, it is small enough for the first, and the results are written nearly in
  // order.
  const int64_t tile_bytes =
      tiling.rows * std::min(tiling.block_depth, estimate(op.depth.extent)) * size;
  const int64_t right_bytes = saturating_multiply(
      saturating_multiply(estimate(columns), taps * size), estimate(op.depth.extent));
  const bool resident = op.packed && right_bytes <= target.l2_bytes * knob("K_RES", 50) / 100;
  const int64_t budget = resident ? target.l1_bytes * knob("K_L1", 50) / 100
                                  : target.l2_bytes * knob("K_L2", 60) / 100;
  tiling.tiles_per_block = std::clamp<int64_t>(budget / tile_bytes, knob("K_MINT", 4),
                                               resident ? knob("K_RT", 8) : knob("K_MAXT", 64));
  const bool blocked = op.depth.extent.range().max > tiling.block_depth;
  tiling.panels_per_sweep = blocked ? knob("K_SWEEP", 128) / tiling.width() + 1 : kMaxExtent;
  return tiling;
}

}  // namespace onnxc
