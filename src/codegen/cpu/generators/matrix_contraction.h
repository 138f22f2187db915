// GEMM on a CPU's matrix unit, for bytes or bf16 and a constant right operand.
//
// A matrix instruction cannot give each row a pointer of its own, nor leave out a row or a word.
// So a thread first copies a block of rows to its scratch memory, with the taps of a convolution
// one after another and its padding written out. Then it multiplies each strip of that block by
// each panel, over the whole depth, and runs the epilogue on the stored sums.
#pragma once

#include <cstdint>
#include <optional>

#include "codegen/cpu/generators/contraction.h"

namespace onnxc::codegen::cpu {

struct MatrixTiling {
  MatrixUnit unit = MatrixUnit::None;
  int side = 0;  // One instruction takes this many rows, columns and words of depth.
  int lanes = 0;
  int rows = 0;       // Of a strip.
  int64_t width = 0;  // Of a panel.
  int64_t depth = 0;  // In words, over all taps.
  int64_t strips_per_block = 1;
};

// Nothing if the target has no matrix unit, or dot products suit the contraction better.
// With `is_for_host`, also if this process may not use the unit.
std::optional<MatrixTiling> choose_matrix_tiling(const Fusion& fusion, const Contraction& op,
                                                 const Target& target, bool is_for_host);

PanelLayout matrix_panel_layout(const Fusion& fusion, const Contraction& op,
                                const MatrixTiling& tiling, DType stored, PanelLayout::Axis parts);

GeneratedKernel generate_matrix_contraction(const Fusion& fusion, const Contraction& op,
                                            const MatrixTiling& tiling);

}  // namespace onnxc::codegen::cpu
