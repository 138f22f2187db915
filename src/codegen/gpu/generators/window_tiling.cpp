// Chooses what each thread of a pool or a narrow convolution takes.
#include <algorithm>

#include "base/support/checked.h"
#include "codegen/fusion/elementwise.h"
#include "codegen/gpu/generators/map.h"
#include "codegen/gpu/generators/window.h"

namespace onnxc::codegen::gpu {
namespace {

constexpr int kMostSumBytes = 64;
constexpr int kWidestTile = 4;
constexpr int kMostInputLanes = 4;
constexpr int64_t kMostUnrolledTaps = 9;
constexpr int64_t kMostWeightsAtOnce = 72;
constexpr int64_t kFewestSharedTaps = 32;
constexpr int64_t kFewestTapsOfMember = 4;
constexpr int64_t kLongestSingleSum = 1024;  // Longer float sums run in double.

// Those that a window walks. A pool's may be far larger than its input.
Dim taps_along(const WindowOperation& op, size_t axis) {
  return op.filters ? op.window.sizes[axis] : min(op.window.sizes[axis], op.input_spatial[axis]);
}

// Grows the team while threads are few, or a plane's windows lie too far apart to read side by
// side.
void share_windows(const WindowOperation& op, int64_t vectors, int64_t enough_threads,
                   const ExpectedSize& expected, WindowTiling& tiling) {
  int64_t taps = 1;
  for (size_t axis = 0; axis < op.window.sizes.size(); ++axis)
    taps = saturating_multiply(taps, expected(taps_along(op, axis)));
  if (taps < kFewestSharedTaps) return;
  const int across = tiling.is_planar ? 1 : covering(vectors, kWarpSize / tiling.lanes);
  const int least = tiling.is_planar ? covering(op.window.strides.back() / 2, kWarpSize) : 1;
  int& members = tiling.team.members;
  for (size_t axis = op.window.sizes.size(); axis-- > 0;) {
    while (tiling.members[axis] < expected(taps_along(op, axis)) &&
           members * across < Team::kLargestBlock && 2 * kFewestTapsOfMember * members <= taps &&
           (members < least || vectors < enough_threads / members)) {
      tiling.members[axis] *= 2;
      members *= 2;
    }
  }
  if (members > 1) tiling.team.across = across;
}

}  // namespace

WindowTiling choose_tiling(const Fusion& fusion, const WindowOperation& op, const Gpu& gpu,
                           const ExpectedSize& expected) {
  const Shape& sizes = op.window.sizes;
  const int channel_axis = static_cast<int>(sizes.size()) + 1;
  WindowTiling tiling = {.is_planar = op.input.strides.back() != 1,
                         .lanes = vector_lanes(fusion, {channel_axis}),
                         .members = std::vector<int>(sizes.size(), 1),
                         .sum_dtype = op.dtype};
  if (!op.is_channelwise()) {
    tiling.lanes = dividing_lanes(op.group_outputs, std::min(tiling.lanes, kMostInputLanes));
    tiling.input_lanes = dividing_lanes(op.group_inputs, kMostInputLanes);
  }
  const int64_t vectors = expected(product(fusion.extents)) / tiling.lanes;
  const int64_t enough_threads = int64_t{gpu.multiprocessors} * Team::kResidentThreads;
  share_windows(op, vectors, enough_threads, expected, tiling);
  tiling.threads = std::max(tiling.team.threads(), Team::kSmallestBlock);

  Dim terms = op.group_inputs;
  for (size_t axis = 0; axis < sizes.size(); ++axis)
    terms = terms * ceil_divide(taps_along(op, axis), Dim(tiling.members[axis]));
  if (op.combiner == Combiner::Add && is_float(op.dtype) && terms.range().max > kLongestSingleSum)
    tiling.sum_dtype = DType::F64;
  if (tiling.team.members > 1 || sizes.empty()) return tiling;

  const int64_t registers =
      std::max<int64_t>(element_bytes(tiling.sum_dtype) / 4, 1) * tiling.lanes;
  int64_t unrolled = 1;
  for (auto size = sizes.rbegin(); size != sizes.rend() && size->is_constant(); ++size) {
    unrolled = saturating_multiply(unrolled, size->constant());
    if (unrolled > kMostUnrolledTaps || size->constant() > kMostUnrolledTaps ||
        unrolled * tiling.input_lanes * registers > kMostWeightsAtOnce)
      break;
    ++tiling.unrolled_axes;
  }
  const bool shares_loads =
      op.filters || (tiling.unrolled_axes > 0 && op.window.dilations.back() == 1 &&
                     sizes.back().constant() > op.window.strides.back());
  while (shares_loads && !tiling.is_planar && tiling.pixels < kWidestTile &&
         2 * registers * 4 * tiling.pixels <= kMostSumBytes &&
         expected(fusion.extents[channel_axis - 1]) / 2 >= tiling.pixels &&
         vectors / 2 / tiling.pixels >= enough_threads)
    tiling.pixels *= 2;
  return tiling;
}

}  // namespace onnxc::codegen::gpu
