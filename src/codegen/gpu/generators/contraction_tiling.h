// Cuts a contraction up for a GPU, within its limits, by a rough count of clock cycles.
#pragma once

#include <vector>

#include "codegen/gpu/generators/contraction.h"

namespace onnxc::codegen::gpu {

struct TilingChoice {
  Tiling tiling;
  Condition condition;
  Dim partial_sums;  // The elements that the parts of a split depth leave in memory.
};

// One for static sizes, and at most two for dynamic ones. Exactly one condition holds in a run.
std::vector<TilingChoice> choose_tilings(const Fusion& fusion, const Contraction& op,
                                         const Gpu& gpu);

}  // namespace onnxc::codegen::gpu
