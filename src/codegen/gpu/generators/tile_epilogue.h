// The epilogue of a contraction, on a tile whose sums lie in shared memory. It is one short loop,
// whatever the tile, in which a warp loads and stores neighbouring vectors of a row.
#pragma once

#include "codegen/gpu/generators/contraction.h"
#include "codegen/gpu/generators/kernel_builder.h"

namespace onnxc::codegen::gpu {

struct TilePlace {
  loop::Expr matrix;
  loop::Expr first_row;
  loop::Expr first_column;  // Within its group.
};

void finish_tile(KernelBuilder& b, const Fusion& fusion, const Contraction& op,
                 const Tiling& tiling, const TilePlace& place, loop::Expr sums);

}  // namespace onnxc::codegen::gpu
