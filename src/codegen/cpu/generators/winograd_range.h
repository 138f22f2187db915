// Finds the tiles on which Winograd's transforms would be inaccurate.
//
// The transforms mix all the pixels of a tile, so each output takes on the rounding of the largest
// one, and any infinity or NaN. An element's magnitude is its absolute value, weighted by the size
// of its channel's filters; a pixel's or a window's is the sum of its elements'. A tile is too wide
// in range if a pixel or an element is large beside the smallest window, or is near overflow or not
// finite. A window that holds a NaN does not count: its output is NaN either way.
#pragma once

#include <vector>

#include "codegen/cpu/generators/kernel_builder.h"
#include "codegen/cpu/generators/winograd.h"

namespace onnxc::codegen::cpu {

class TileRange {
 public:
  TileRange(KernelBuilder& b, const WinogradConvolution& op);

  // `pixels` are those of one line along the last axis, each a vector of parts of its magnitude.
  // Lines count in row-major order, and the pieces of a long filter add up.
  void add_line(loop::Expr piece, loop::Expr line, const std::vector<loop::Expr>& pixels) const;

  // Once all lines are added. `outputs` are how many of the tile's exist, along each axis. The
  // largest of `elements` is the magnitude of the tile's largest.
  loop::Expr is_too_wide(const std::vector<loop::Expr>& outputs, loop::Expr elements) const;

 private:
  int64_t taps_in_every_piece(size_t axis) const;
  loop::Expr largest_pixel() const;
  loop::Expr smallest_window(const std::vector<loop::Expr>& outputs) const;

  const WinogradConvolution& op_;
  int lanes_;  // Of a line.
  int64_t lines_;
  loop::Expr magnitudes_;
};

}  // namespace onnxc::codegen::cpu
