// GEMM, for matmuls and convolutions: one register tile of rows by vectors of columns.
//
//   anchor[batch, row, column] = sum over k of left[batch, row, k] * right[batch, k, column]
//
// A convolution is an implicit GEMM: its rows are its pixels, and its depth is its taps and input
// channels. Each row of a tile has a pointer of its own, so there is no im2col. The right operand
// is read from panels that are one tile wide: packed at compile time if it is constant, and in
// scratch memory otherwise.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "base/target/target.h"
#include "codegen/cpu/generators/weight_encoding.h"
#include "codegen/fusion/fusion.h"

namespace onnxc::codegen::cpu {

// A row at `p` along `axis` reads zeros unless 0 <= p * stride + tap * dilation - before < limit.
struct TapBound {
  int axis;
  int64_t stride;
  int64_t dilation;
  Dim before;
  Dim limit;
};

struct DepthAxis {
  Dim extent;
  Dim left_stride;
  Dim right_stride;
  std::optional<TapBound> bound;
};

// How u8 meets packed i8 where there is no dot product of bytes: see short_sums.h.
struct ShortSums {
  int run = 1;
  std::optional<int> extra_steps;  // Their buffer, if there are any.
};

// The columns are the last axis of the fusion, in `groups` equal parts.
struct Contraction {
  DType dtype = DType::F32;
  // With a dot product, each element of the operands is a word of narrower ones.
  loop::Opcode multiply_add = loop::Opcode::MultiplyAdd;
  Axes batch;
  Axes rows;
  int64_t groups = 1;
  Access left;  // Its last stride leads from one group to the next.
  Access right;
  std::vector<DepthAxis> taps;  // Outermost first. If one has a bound, `depth` has left stride 1.
  DepthAxis depth;              // The innermost, which has none.
  bool packed = false;          // The right buffer is what `pack_panels` made.
  std::optional<WeightEncoding>
      encoding;  // Of packed panels with fewer bits than the left operand.
  std::optional<ShortSums> short_sums;
};

// How a contraction is cut up. Sums restart at each block of depth, which also keeps them accurate.
struct Tiling {
  int rows = 1;
  int vectors = 1;
  int lanes = 1;
  int64_t block_depth = 1;       // Along the innermost depth axis; a block has all the taps.
  int64_t tiles_per_block = 1;   // A task is one panel times this many tiles, at most.
  int64_t fewest_tiles = 1;      // In a block, as a rule. They share the prefetching.
  int64_t panels_per_sweep = 1;  // How many panels reuse a block of the left operand.

  // One row reads the panels forwards and backwards in turn, to find the last ones still cached.
  bool alternates = false;

  int64_t width() const { return int64_t{vectors} * lanes; }
};

Tiling choose_tiling(const Fusion& fusion, const Contraction& op, const Target& target);

GeneratedKernel generate_contraction(const Fusion& fusion, const Contraction& op,
                                     const Tiling& tiling);

Dim tap_count(const Contraction& op);

// A constant right operand, in plain numbers. Packed, it is
// [batch][group][panel][block][tap][depth][width].
struct PanelLayout {
  struct Axis {
    int64_t extent;
    int64_t stride;
  };
  int64_t element_bytes = 0;
  std::vector<Axis> outer;  // Batch axes and groups.
  Axis columns = {};        // Of one group.
  std::vector<Axis> taps;
  Axis depth = {};
  Axis parts = {1, 0};  // Of a word.
  int64_t width = 0;
  int64_t block_depth = 0;

  int64_t bytes() const;
  std::vector<int64_t> key() const;  // Equal layouts of one tensor are packed once.
};

PanelLayout panel_layout(const Fusion& fusion, const Contraction& op, const Tiling& tiling,
                         DType stored, PanelLayout::Axis parts);

// Consecutive elements of what is to be packed. The layout's offsets count from element 0.
struct PanelSource {
  const std::byte* bytes = nullptr;
  int64_t first = 0;
  int64_t count = 0;
};

// Writes what comes from `source`. Once each element has been in one, every byte is written.
void pack_panels(const PanelLayout& layout, const PanelSource& source, std::span<std::byte> panels);

}  // namespace onnxc::codegen::cpu
