// Dense convolutions of stride 1 with constant filters, in fewer multiplications.
//
// The result is cut into tiles. Each tile's inputs are transformed into one value for each plane,
// each plane is a matmul of tiles by channels by filters, and a tile's products are transformed
// back. A tile whose pixels differ widely in size (winograd_range.h) is summed directly instead, so
// that each output is as accurate as its own window allows.
//
// The operands are f32, or integers of up to 9 bits, which are transformed into i16. Integers are
// exact: the filters are scaled so that they stay whole, and the results divided again.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "codegen/cpu/generators/contraction.h"

namespace onnxc::codegen::cpu {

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
// The greatest magnitude of an integer result that the tile gets right, from inputs within 255 of 0
// and i8 filters. It is 0 if their transforms do not fit 16 bits.
int64_t largest_exact_sum(const WinogradTile& tile);
int64_t piece_count(const WinogradTile& tile);
// A dilated filter's tiles interleave.
Dim tiles_along(const WinogradAxis& axis, Dim extent, int64_t dilation);

// The fusion's axes are [batch, spatial..., filters].
// Pairs of integer channels count as one element, and fill whole vectors.
struct WinogradConvolution {
  DType dtype = DType::F32;    // Of the result.
  DType operand = DType::F32;  // Of the input: f32, i16, or bytes.
  WinogradTile tile;
  Window window;
  Access input;  // Its strides are the input's own. Its channels are neighbours in memory.
  Shape input_spatial;
  int64_t channels = 0;
  int filters = 0;  // The buffer that `transform_filters` filled.
  int64_t plain_filters_offset = 0;
  int64_t channel_weights_offset = 0;
};

Tiling choose_winograd_tiling(const Fusion& fusion, const WinogradConvolution& op,
                              const Target& target);

GeneratedKernel generate_winograd(const Fusion& fusion, const WinogradConvolution& op,
                                  const Tiling& tiling);

// Whether f32 filters [filter, channel, taps...] are finite, of a size that cannot overflow, and
// dense. Where weights are zero, or one outweighs the rest, an output ignores pixels whose rounding
// it would take on.
bool suits_winograd(const Tensor& filters);

// Transformed, the filters are [panel][plane][piece][channel][width], with i16 channels in pairs.
// After f32 ones come the plain filters, [panel][tap][channel][width], and each channel's weight in
// a pixel's magnitude.
struct WinogradFilters {
  DType dtype = DType::F32;  // Once transformed.
  WinogradTile tile;
  int64_t width = 0;
  int64_t offset = 0;
  std::vector<PanelLayout::Axis> axes;  // Filters, channels, taps...

  int64_t plain_filters_offset() const;
  int64_t channel_weights_offset() const;
  int64_t bytes() const;
  std::vector<int64_t> key() const;
};

void transform_filters(const WinogradFilters& layout, const Tensor& tensor,
                       std::span<std::byte> to);

}  // namespace onnxc::codegen::cpu
