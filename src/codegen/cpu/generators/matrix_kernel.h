// The innermost loops of a contraction on a matrix unit, and the layouts that they read.
//
//          a strip                                 a panel
//   AMX    [32 rows][depth, in whole tiles]        [depth][16 or 32 columns]
//   Arm    [depth / 2][8 rows][2]                  [depth / 2][8 or 12 columns][2]
#pragma once

#include <cstdint>

#include "codegen/cpu/generators/kernel_builder.h"
#include "codegen/cpu/generators/matrix_contraction.h"

namespace onnxc::codegen::cpu {

inline constexpr int64_t kMatrixWordBytes = 4;

int64_t strip_bytes(const MatrixTiling& tiling);
inline int64_t panel_bytes(const MatrixTiling& tiling) {
  return tiling.depth * tiling.width * kMatrixWordBytes;
}

class MatrixKernel {
 public:
  MatrixKernel(KernelBuilder& b, const Fusion& fusion, const Contraction& op,
               const MatrixTiling& tiling);

  // Copies `count` rows from `first` on to the strips. Row 0 is at `left`.
  void pack_rows(loop::Expr left, loop::Expr first, loop::Expr count);

  // Comes before the products with a panel.
  void start_panel(loop::Expr panel);

  // Multiplies a strip's first `rows`, a multiple of the side, and stores the sums as
  // [row][width]. Meanwhile it prefetches the strip's share of the next panel.
  void multiply(loop::Expr strip, int rows, loop::Expr sums);

 private:
  void pack_for_tiles(loop::Expr left, loop::Expr first, loop::Expr count);
  void pack_in_pairs(loop::Expr left, loop::Expr first, loop::Expr count);
  void multiply_tiles(loop::Expr strip, int rows, loop::Expr sums);
  void multiply_pairs(loop::Expr strip, int rows, loop::Expr sums);
  void prefetch(loop::Expr strip, loop::Expr step);
  int64_t step_bytes() const { return tiling_.side * tiling_.width * kMatrixWordBytes; }

  KernelBuilder& b_;
  const Fusion& fusion_;
  const Contraction& op_;
  const MatrixTiling& tiling_;
  int64_t steps_;
  int64_t tap_words_;
  loop::Expr strips_;
  loop::Expr zeros_;      // What a tap in the padding reads.
  loop::Expr last_step_;  // Of the panel, filled up with zeros, if the depth ends within it.
  loop::Expr panel_;
};

}  // namespace onnxc::codegen::cpu
