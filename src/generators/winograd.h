// Dense convolutions of stride 1 with constant filters, in fewer multiplications.
//
// The result is cut into tiles. Each tile's inputs are transformed into one value for each plane,
// each plane is a matmul of tiles by channels by filters, and a tile's products are transformed
// back. An infinity or a NaN in the input can reach all the results of the tiles that read it.
//
// The operands are f32, or i16 with four points along each axis. Integers are exact: the filters
// are doubled for each transformed axis, and the results halved again.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "generators/contraction.h"

namespace onnxc {

// A filter that is longer than `taps` is cut into pieces, which count as further channels.
struct WinogradAxis {
  int outputs = 1;  // Of a tile.
  int taps = 1;
  int64_t pieces = 1;

  int points() const { return outputs + taps - 1; }
  bool operator==(const WinogradAxis&) const = default;
};
using WinogradTile = std::vector<WinogradAxis>;  // For each spatial axis.

int64_t plane_count(const WinogradTile& tile);
int transformed_axes(const WinogradTile& tile);
int64_t piece_count(const WinogradTile& tile);
// A dilated filter's tiles interleave.
Dim tiles_along(const WinogradAxis& axis, Dim extent, int64_t dilation);

// The fusion's axes are [batch, spatial..., filters].
// Pairs of i16 channels count as one element, and fill whole vectors.
struct WinogradConvolution {
  DType dtype = DType::F32;  // Of the result.
  WinogradTile tile;
  Window window;
  Access input;  // Its strides are the input's own. Its channels are neighbours in memory.
  Shape input_spatial;
  int64_t channels = 0;
  int filters = 0;  // The buffer that `transform_filters` filled.
};

Tiling choose_winograd_tiling(const Fusion& fusion, const WinogradConvolution& op,
                              const Target& target);

GeneratedKernel generate_winograd(const Fusion& fusion, const WinogradConvolution& op,
                                  const Tiling& tiling);

// Transformed, the filters are [panel][plane][piece][channel][width], with i16 channels in pairs.
struct WinogradFilters {
  DType dtype = DType::F32;
  WinogradTile tile;
  int64_t width = 0;
  int64_t offset = 0;
  std::vector<PanelLayout::Axis> axes;  // Filters, channels, taps...

  int64_t bytes() const;
  std::vector<int64_t> key() const;
};

void transform_filters(const WinogradFilters& layout, const Tensor& tensor,
                       std::span<std::byte> to);

}  // namespace onnxc
