// GEMM, for matmuls and convolutions. A block computes one tile of rows by columns.
//
//   anchor[matrix, row, column] = sum over k of left[matrix, row, k] * right[matrix, column, k]
//
// A convolution is an implicit GEMM: its matrices are its groups, its rows its pixels, and its
// depth its taps and input channels. The depth passes through shared memory in steps, whose copies
// run some stages ahead of the products. Where tiles are few, several blocks share the depth of
// one, and the last to finish adds their parts in a fixed order.
//
// Sizes and strides are parameters, so that layers which differ only in them share a kernel.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/target/target.h"
#include "codegen/fusion/fusion.h"
#include "codegen/gpu/generators/quantised_weights.h"

namespace onnxc::codegen::gpu {

struct OperandAxis {
  Dim extent;
  Dim stride;  // In elements.
};
using OperandAxes = std::vector<OperandAxis>;  // Outermost first, and never empty.

// An element is zero unless 0 <= p * stride + tap * dilation - before < limit, where p is its
// position along an axis of the lines, and tap that along an axis of the depth.
struct TapBound {
  int line_axis;
  int depth_axis;
  int64_t stride;
  int64_t dilation;
  Dim before;
  Dim limit;
};

// Its lines are the rows of the left operand, and the columns of the right one.
struct Operand {
  int buffer = 0;
  DType stored = DType::F32;
  Dim offset;  // The elements by which its buffer starts after an aligned address.
  Dim start;   // From there to position 0, which may lie in the padding.
  OperandAxes matrices;
  OperandAxes lines;
  OperandAxes depth;  // Longer than the contraction's, if zeros fill it up.
  std::vector<TapBound> bounds;
  std::optional<QuantisedWeights> quantised;  // Then only the extents above count.

  DType dtype = DType::F32;  // What it is converted to, if it is stored otherwise.
  bool rounds_to_tf32 = false;
};

// The columns are the last axis of the fusion, in `groups` equal parts.
struct Contraction {
  DType dtype = DType::F32;  // Of the sums.
  bool is_tf32 = false;
  Axes batch;
  Axes rows;
  int64_t groups = 1;
  Dim depth;
  Operand left;
  Operand right;
};

struct ContractionSizes {
  ContractionSizes(const Fusion& fusion, const Contraction& op);
  Dim tiles(int tile_rows, int tile_columns) const;

  Dim matrices;
  Dim rows;
  Dim columns;
  Dim depth;
};

enum class Multiplier : uint8_t { Fma, TensorCores, SplitTf32 };

struct Tiling {
  int rows = 0;
  int columns = 0;
  int warp_rows = 0;
  int warp_columns = 0;
  Multiplier multiplier = Multiplier::Fma;
  int step_bytes = 0;  // Of one line's depth, in one stage.
  int stages = 0;
  int resident_blocks = 1;
  int steps_in_a_sum = 0;    // After so many, a power of two, sums restart; 0 if they never do.
  Dim parts = 1;             // How many blocks share the depth of a tile.
  bool joins_parts = false;  // The kernel can take more than one.

  int threads() const;
  int stage_bytes() const { return (rows + columns) * step_bytes; }
};

// For the stages, or for the tile's sums if they take more.
int64_t shared_bytes(const Contraction& op, const Tiling& tiling);

// The buffer counts only if the tiling joins parts. It then holds a whole tile of sums
// for each block. The kernel's name is the size of its tile.
GeneratedKernel generate_contraction(const Fusion& fusion, const Contraction& op,
                                     const Tiling& tiling, int partial_sums_buffer, const Gpu& gpu);

}  // namespace onnxc::codegen::gpu
