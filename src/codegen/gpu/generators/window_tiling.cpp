// Chooses what each thread of a pool or a narrow convolution takes.
#include <algorithm>

#include "base/support/checked.h"
#include "codegen/fusion/elementwise.h"
#include "codegen/fusion/lanes.h"
#include "codegen/gpu/generators/map.h"
#include "codegen/gpu/generators/window.h"

namespace onnxc::codegen::gpu {
namespace {

constexpr int kWidestTile = 4;
constexpr int kMostInputLanes = 4;
constexpr int64_t kMostUnrolledTaps = 9;
constexpr int64_t kMostRegisters = 88;
constexpr int64_t kFewestSharedTaps = 32;
constexpr int64_t kFewestTapsOfMember = 4;
constexpr int64_t kLongestSingleSum = 1024;  // Longer float sums run in double.

// Those that a window walks. A pool's may be far larger than its input.
Dim taps_along(const WindowOperation& op, size_t axis) {
  return op.filters ? op.window.sizes[axis] : min(op.window.sizes[axis], op.input_spatial[axis]);
}

// Grows the team while threads are few, or a plane's windows lie too far apart to read side by
// side.
void share_windows(const WindowOperation& op, Dim width, int64_t vectors, int64_t enough_threads,
                   const ExpectedSize& expected, WindowTiling& tiling) {
  int64_t taps = 1;
  for (size_t axis = 0; axis < op.window.sizes.size(); ++axis)
    taps = saturating_multiply(taps, expected(taps_along(op, axis)));
  if (taps < kFewestSharedTaps) return;
  const int across = tiling.is_planar ? 1 : lanes_for(vectors, kWarpSize / tiling.lanes);
  const int64_t distance = width == 1 ? taps : op.window.strides.back();
  const int least = tiling.is_planar ? lanes_for(distance / 2, kWarpSize) : 1;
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

// For the totals, and for all that the unrolled taps load: the assembler moves those loads first.
int64_t registers_for(const WindowOperation& op, const WindowTiling& tiling, int pixels,
                      int unrolled_axes) {
  const Window& window = op.window;
  const auto words = [](int lanes, DType dtype) {
    return lanes * ceil_divide(element_bytes(dtype), 4);
  };
  const int64_t taps = product(std::span(window.sizes).last(unrolled_axes)).constant();
  const int64_t run = unrolled_axes == 0 ? 1 : window.sizes.back().constant();
  const int64_t shared =
      window.dilations.back() == 1 ? std::max<int64_t>(run - window.strides.back(), 0) : 0;
  const int64_t columns = taps / run * ((pixels * run) - ((pixels - 1) * shared));
  const int64_t vector = words(tiling.lanes, tiling.sum_dtype);
  return (pixels * vector) + (op.filters ? taps * tiling.input_lanes * vector : 0) +
         (columns * (op.is_channelwise() ? vector : words(tiling.input_lanes, tiling.sum_dtype)));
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
  share_windows(op, fusion.extents[channel_axis - 1], vectors, enough_threads, expected, tiling);
  tiling.threads = std::max(tiling.team.threads(), Team::kSmallestBlock);

  Dim terms = op.group_inputs;
  for (size_t axis = 0; axis < sizes.size(); ++axis)
    terms = terms * ceil_divide(taps_along(op, axis), Dim(tiling.members[axis]));
  if (op.combiner == Combiner::Add && is_float(op.dtype) && terms.range().max > kLongestSingleSum)
    tiling.sum_dtype = DType::F64;
  if (tiling.team.members > 1 || sizes.empty()) return tiling;

  const auto fits = [&](int pixels, int unrolled_axes) {
    return registers_for(op, tiling, pixels, unrolled_axes) <= kMostRegisters;
  };
  const auto can_unroll = [&](int axes) {
    const Dim taps = product(std::span(sizes).last(axes));
    return taps.is_constant() && taps != 0 && taps.constant() <= kMostUnrolledTaps &&
           fits(tiling.pixels, axes);
  };
  if (can_unroll(1)) tiling.unrolled_axes = 1;
  const bool shares_loads =
      op.filters || (tiling.unrolled_axes > 0 && op.window.dilations.back() == 1 &&
                     sizes.back().constant() > op.window.strides.back());
  while (shares_loads && !tiling.is_planar && tiling.pixels < kWidestTile &&
         fits(2 * tiling.pixels, tiling.unrolled_axes) &&
         expected(fusion.extents[channel_axis - 1]) / 2 >= tiling.pixels &&
         vectors / 2 / tiling.pixels >= enough_threads)
    tiling.pixels *= 2;
  while (tiling.unrolled_axes < std::ssize(sizes) && can_unroll(tiling.unrolled_axes + 1))
    ++tiling.unrolled_axes;
  return tiling;
}

}  // namespace onnxc::codegen::gpu
