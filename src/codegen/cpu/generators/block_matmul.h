// A matmul of compute type Int8Blocks: 4-bit weights by activations that are quantised to 8 bits
// while running (W4A8).
//
// One kernel quantises the left operand in blocks, each with a scale of its own. The other sums
// each block's products exactly, as integers, and adds the scaled sums in f32.
#pragma once

#include "base/target/target.h"
#include "codegen/cpu/generators/weight_encoding.h"
#include "codegen/fusion/fusion.h"

namespace onnxc::codegen::cpu {

// A block's quantised values, its scale, and minus the sum of what they stand for.
inline constexpr int64_t kInt8BlockBytes = kInt8Block + 8;

bool suits_block_matmul(const WeightEncoding& encoding);
PanelShape block_matmul_panel(const Target& target);

// The fusion's last axis is the depth, and term 0 loads the operand. Rows of blocks go to `buffer`,
// or with `dequantise` the f32 that they stand for.
GeneratedKernel generate_block_rounding(const Fusion& fusion, int buffer, bool dequantise);

struct BlockMatmul {
  int left_buffer = 0;
  int right_buffer = 0;
  int64_t depth = 0;
  WeightEncoding encoding;
};

// The fusion's last axis is the columns, and the others are the rows.
GeneratedKernel generate_block_matmul(const Fusion& fusion, const BlockMatmul& op,
                                      const Target& target);

}  // namespace onnxc::codegen::cpu
