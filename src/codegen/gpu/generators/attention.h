// Attention in tiles with an online softmax, after FlashAttention-2 (Dao, 2023). A block takes some
// queries and works through the keys, so the scores and the weights stay in registers.
#pragma once

#include <optional>
#include <vector>

#include "base/target/target.h"
#include "codegen/fusion/fusion.h"
#include "codegen/fusion/softmax.h"

namespace onnxc::codegen::gpu {

inline constexpr int kWidestHead = 256;
inline constexpr int kMostWarpColumns = 128;  // The sums of more would leave too few registers.

// One term of a fusion over the batch and the operand's own two axes. It is f32, f16 or bf16.
struct AttentionOperand {
  Fusion fusion;
  TermId term = 0;
  bool is_rounded_to_tf32 = false;
  bool is_widened = false;  // For 16-bit values: their weights are f32, and must not be rounded.

  DType dtype() const { return fusion.terms[term].dtype; }
};

// All of its fusions have the same batch axes.
struct Attention {
  AttentionOperand queries;  // Queries by depth.
  AttentionOperand keys;     // Depth by keys.
  AttentionOperand values;   // Keys by width.
  Fusion scores;             // Queries by keys. The anchor is the first product.
  Softmax<TermId> softmax;
  Fusion result;                      // Queries by width. The anchor is the second product.
  std::optional<int> partial_buffer;  // Of f32, for blocks that share the keys of their queries.

  int key_axis() const { return static_cast<int>(scores.extents.size()) - 1; }
  Dim key_count() const { return scores.extents.back(); }
  int depth() const { return static_cast<int>(queries.fusion.extents.back().constant()); }
  int width() const { return static_cast<int>(result.extents.back().constant()); }
};

// Each warp has 16 rows. A block's warps differ either in their rows or in their keys. For wide
// values there are two of each, with the same scores and half of the columns.
struct AttentionTiling {
  Condition applies;
  Axes head_axes;  // Along these the keys or the values change.
  Axes row_axes;   // The queries, and the batch axes along which they share keys and values.
  int row_warps = 1;
  int key_warps = 1;
  int column_warps = 1;
  int warp_keys = 0;
  int warp_columns = 0;
  int64_t shared_bytes = 0;
  Dim row_tiles;       // Of each head.
  Dim splits;          // So many blocks share the keys of a tile of rows.
  Dim partial_floats;  // The room that they need.

  int rows() const;
  int warps() const { return row_warps * key_warps * column_warps; }
  int keys() const { return key_warps * warp_keys; }
};

// In a run, exactly one of them applies.
std::vector<AttentionTiling> choose_tilings(const Attention& op, const Gpu& gpu);

// The floats from one row of partial results to the next. Its sums are followed by its top and its
// total, and the rows of a fragment fall into different banks.
int partial_pitch(const Attention& op);

GeneratedKernel generate_attention(const Attention& op, const AttentionTiling& tiling,
                                   const Gpu& gpu);

}  // namespace onnxc::codegen::gpu
