// A matrix product with 4-bit weights, whose left operand may be rounded to 8 bits.
//
// One kernel rounds the left operand in blocks, each with a scale of its own. The other sums each
// block's products exactly, as integers, and adds the scaled sums in f32.
#pragma once

#include "base/target/target.h"
#include "cpu/generators/coding.h"
#include "cpu/generators/fusion.h"

namespace onnxc::cpu {

inline constexpr int64_t kRoundedBlock = 32;
// Its codes, its scale, and minus the sum of its rounded values.
inline constexpr int64_t kRoundedBlockBytes = kRoundedBlock + 8;

bool suits_block_matmul(const Coding& coding);
PanelShape block_matmul_panel(const Target& target);

// The fusion's last axis is the depth, and term 0 loads the operand. Rows of blocks go to `buffer`.
GeneratedKernel generate_block_rounding(const Fusion& fusion, int buffer);

struct BlockMatmul {
  int left_buffer = 0;
  int right_buffer = 0;
  int64_t depth = 0;
  Coding coding;
};

// The fusion's last axis is the columns, and the others are the rows.
GeneratedKernel generate_block_matmul(const Fusion& fusion, const BlockMatmul& op,
                                      const Target& target);

}  // namespace onnxc::cpu
