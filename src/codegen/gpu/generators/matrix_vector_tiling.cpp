// Chooses how threads and blocks share a matmul of a few rows.
#include <algorithm>

#include "base/support/checked.h"
#include "codegen/fusion/elementwise.h"
#include "codegen/fusion/lanes.h"
#include "codegen/gpu/generators/matrix_vector.h"

namespace onnxc::codegen::gpu {
namespace {

constexpr int kLineBytes = 128;
// Limits on a thread: its sums, the products in its loop, and what it has in flight.
constexpr int kMostSumBytes = 128;
constexpr int kMostProducts = 256;
constexpr int kMostLeftValues = 128;
constexpr int kMostColumns = 4;
constexpr int kLoadsInFlight = 4;
// A thread has no more terms than this while its team can grow, which keeps sums accurate.
constexpr int64_t kTermsOfThread = 256;
// Sharing the depth costs a trip to memory, which only so many rounds of the loop make up for.
constexpr int64_t kRoundsOfSplit = 4;

// What one thread loads, and the least team that reads whole lines.
MatrixVectorTiling least_tiling(const MatrixVector& op, Dim columns, const ExpectedSize& expected) {
  if (op.quantised) {
    constexpr int kPanel = QuantisedWeights::kPanel;
    return {.team = {kPanel, kWarpSize / kPanel},
            .chunk = std::min(op.quantised->chunk(),
                              kMostLeftValues / lanes_for(op.tile_rows, kFewRows))};
  }
  const int depth_axis = static_cast<int>(op.right.strides.size()) - 1;
  if (op.right.strides[depth_axis] == 1 || columns == 1)
    return {.team = {1, kWarpSize},
            .chunk = dividing_lanes(op.depth, op.right.widest_access(depth_axis))};
  const int lanes = dividing_lanes(columns, op.right.widest_access(depth_axis - 1));
  MatrixVectorTiling tiling = {.along_depth = false, .columns = lanes};
  while (tiling.columns * op.tile_rows * element_bytes(op.dtype) > kMostSumBytes ||
         tiling.columns > 2 * kMostColumns)
    tiling.columns /= 2;
  const auto line = static_cast<int>(kLineBytes / element_bytes(op.right.dtype) / tiling.columns);
  tiling.team.across = lanes_for(expected(columns) / tiling.columns, std::min(line, kWarpSize));
  return tiling;
}

}  // namespace

MatrixVectorTiling choose_tiling(const Fusion& fusion, const MatrixVector& op, const Gpu& gpu,
                                 const ExpectedSize& expected) {
  const Dim columns = fusion.extents.back();
  MatrixVectorTiling tiling = least_tiling(op, columns, expected);
  Team& team = tiling.team;
  const int64_t chunks = expected(op.depth) / tiling.chunk;
  const auto panels = [&] {
    return extent_of(fusion, op.batch) * ceil_divide(columns, Dim(tiling.width()));
  };
  const int64_t enough_threads = int64_t{gpu.multiprocessors} * gpu.threads_per_multiprocessor / 2;
  const auto fills_gpu = [&](int threads_each, int times) {
    return saturating_multiply(expected(panels()), threads_each) >= enough_threads * times;
  };
  const auto products = [&] { return op.tile_rows * tiling.columns * tiling.chunk * tiling.turns; };

  const int most_members = lanes_for(chunks, Team::kLargestBlock / team.across);
  team.members = std::min(team.members, most_members);
  // A thread's columns share its loads of the left operand.
  while (tiling.along_depth && tiling.columns < kMostColumns && 2 * products() <= kMostProducts &&
         2 * tiling.columns * op.tile_rows * element_bytes(op.dtype) <= kMostSumBytes &&
         2 * tiling.width() <= expected(columns) && fills_gpu(team.across * most_members, 2))
    tiling.columns *= 2;
  while (team.members < most_members &&
         (!fills_gpu(team.threads(), 1) || chunks / team.members > kTermsOfThread / tiling.chunk))
    team.members *= 2;
  const int loads = tiling.along_depth ? tiling.columns : 1;
  while (loads * tiling.turns < kLoadsInFlight &&
         2 * op.tile_rows * tiling.chunk * tiling.turns <= kMostLeftValues &&
         2 * products() <= kMostProducts && int64_t{team.members} * tiling.turns < chunks)
    tiling.turns *= 2;
  tiling.teams = std::max(Team::kSmallestBlock / team.threads(), 1);

  // Dynamic sizes decide this as the kernel runs.
  const int64_t enough_blocks = 2 * int64_t{gpu.multiprocessors};
  const int64_t steps_of_round = int64_t{team.members} * tiling.turns * tiling.chunk;
  const Dim blocks = max(ceil_divide(panels(), Dim(tiling.teams)), 1);
  tiling.splits = max(min(enough_blocks / blocks, op.depth / (steps_of_round * kRoundsOfSplit)), 1);
  if (tiling.splits.range().max == 1) tiling.splits = 1;
  const int64_t row_tiles = ceil_divide(int64_t{op.most_rows}, int64_t{op.tile_rows});
  ONNXC_CHECK(enough_blocks * row_tiles <= runtime::GpuScratch::kCounters);
  if (tiling.splits != 1)
    tiling.partial_sums = enough_blocks * row_tiles * tiling.teams * op.tile_rows * tiling.width();
  return tiling;
}

}  // namespace onnxc::codegen::gpu
