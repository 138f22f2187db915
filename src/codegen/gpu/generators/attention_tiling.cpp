// Shares an attention out among blocks and warps.
#include <algorithm>

#include "codegen/fusion/elementwise.h"
#include "codegen/gpu/generators/attention.h"
#include "codegen/gpu/generators/attention_tiles.h"

namespace onnxc::codegen::gpu {
namespace {

constexpr int kWarps = 4;
constexpr int kResidentBlocks = 2;
// What the driver keeps of each block, and what `is_last_to_arrive` takes.
constexpr int64_t kSystemBytes = 1024;
constexpr int64_t kArrivalBytes = 256;
constexpr int64_t kLongestSum = 8192;  // In keys, while there are counters for shorter ones.
constexpr int64_t kMostSplitsForSpeed = 64;
constexpr int kCostOfPlainSoftmax = 45;  // With masks, but with no soft cap or gather.

// The queries come first among the rows, so that a tile has few of their positions.
AttentionTiling sort_axes(const Attention& op) {
  AttentionTiling tiling = {.row_axes = {op.key_axis() - 1}};
  tiling.column_warps = op.width() > kMostWarpColumns ? 2 : 1;
  tiling.warp_columns = tiling.column_warps == 1 ? op.width() : padded_length(op.width()) / 2;
  for (int axis = 0; axis < op.key_axis() - 1; ++axis) {
    const bool is_head = changes_along(op.keys.fusion, op.keys.term, axis) ||
                         changes_along(op.values.fusion, op.values.term, axis);
    (is_head ? tiling.head_axes : tiling.row_axes).push_back(axis);
  }
  return tiling;
}

// The partial results take the place of the operands.
int64_t shared_bytes(const Attention& op, const AttentionTiling& tiling) {
  const int64_t operands =
      (int64_t{tiling.rows() + tiling.keys()} * tile_pitch(op.keys.dtype(), op.depth())) +
      (int64_t{tiling.keys()} * tile_pitch(op.values.dtype(), op.width()));
  return std::max(operands, int64_t{tiling.rows()} * tiling.key_warps * partial_pitch(op) *
                                element_bytes(DType::F32));
}

// The most warps that fit, and then the most keys that leave room for another block.
void choose_tile(const Attention& op, const Gpu& gpu, bool has_many_rows, AttentionTiling& tiling) {
  const int fewest_keys = kSliceBytes / static_cast<int>(element_bytes(op.values.dtype()));
  const bool is_light = op.keys.dtype() != DType::F32 && op.values.dtype() != DType::F32 &&
                        !op.values.is_widened && tiling.warp_columns <= kMostWarpColumns / 2 &&
                        cost_of(op.scores) <= kCostOfPlainSoftmax;
  // Wide sums and weights in several parts leave no registers for more.
  const bool is_heavy = op.values.is_widened && tiling.warp_columns > kMostWarpColumns * 3 / 4;
  const int usual_keys = is_heavy ? 16 : 32;
  const int most_keys = has_many_rows && is_light ? 64 : usual_keys;
  const int64_t share = (gpu.shared_bytes_per_multiprocessor / kResidentBlocks) - kSystemBytes;
  const int64_t limit = gpu.shared_bytes_per_block;
  for (int warps = kWarps; warps > 0; warps /= 2) {
    (has_many_rows ? tiling.row_warps : tiling.key_warps) = warps;
    for (const int64_t room : {std::min(share, limit), limit}) {
      for (tiling.warp_keys = most_keys; tiling.warp_keys >= fewest_keys; tiling.warp_keys /= 2) {
        tiling.shared_bytes = shared_bytes(op, tiling);
        const bool is_half_idle =
            tiling.keys() > fewest_keys && op.key_count().range().max <= tiling.keys() / 2;
        if (!is_half_idle && tiling.shared_bytes + kArrivalBytes <= room) return;
      }
    }
  }
  ONNXC_UNREACHABLE();  // The widest heads fit 48 KB.
}

void choose_splits(const Attention& op, const Gpu& gpu, bool has_many_rows,
                   AttentionTiling& tiling) {
  tiling.row_tiles = ceil_divide(extent_of(op.scores, tiling.row_axes), Dim(tiling.rows()));
  const Dim tiles = extent_of(op.scores, tiling.head_axes) * tiling.row_tiles;
  Dim wanted = ceil_divide(op.key_count(), Dim(kLongestSum));
  if (!has_many_rows) {
    const Dim to_fill = Dim(int64_t{kResidentBlocks} * gpu.multiprocessors) / max(tiles, 1);
    wanted = max(wanted, min(min(to_fill, op.key_count() / tiling.keys()), kMostSplitsForSpeed));
  }
  tiling.splits = max(min(wanted, Dim(runtime::GpuScratch::kCounters) / max(tiles, 1)), 1);
  tiling.partial_floats =
      min(tiling.splits - 1, 1) * tiles * tiling.splits * tiling.rows() * partial_pitch(op);
}

}  // namespace

int AttentionTiling::rows() const { return row_warps * kFragmentRows; }

int partial_pitch(const Attention& op) {
  return static_cast<int>(round_up(padded_length(op.width()), 2 * kFragmentColumns)) +
         kFragmentColumns;
}

std::vector<AttentionTiling> choose_tilings(const Attention& op, const Gpu& gpu) {
  const AttentionTiling axes = sort_axes(op);
  const Dim rows = extent_of(op.scores, axes.row_axes);
  const Dim blocks =
      extent_of(op.scores, axes.head_axes) * ceil_divide(rows, Dim(kWarps * kFragmentRows));
  const Condition many = at_least(rows, (2 * kFragmentRows) + 1) &&
                         at_least(blocks, ceil_divide(gpu.multiprocessors * 3, 4));
  std::vector<AttentionTiling> tilings;
  for (const bool has_many_rows : {true, false}) {
    AttentionTiling tiling = axes;
    tiling.applies = has_many_rows ? many : !many;
    if (tiling.applies.disproved()) continue;
    choose_tile(op, gpu, has_many_rows, tiling);
    choose_splits(op, gpu, has_many_rows, tiling);
    tilings.push_back(tiling);
  }
  return tilings;
}

}  // namespace onnxc::codegen::gpu
