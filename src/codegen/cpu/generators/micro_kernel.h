// The innermost loops of a contraction: the sums of one tile over one block of depth.
#pragma once

#include <functional>
#include <vector>

#include "codegen/cpu/generators/contraction.h"
#include "codegen/loop/builder.h"

namespace onnxc::codegen::cpu {

struct TileOperands {
  loop::Expr left;  // At the block's first depth, for row 0 of the contraction.
  std::vector<loop::Expr> rows;
  loop::Expr panel;
  loop::Expr block_number;  // Among those of all packed panels.
  loop::Expr depth;         // Of the block.
  loop::Expr zeros;         // As many as that, if a tap has a bound.
  // If present, the tile prefetches from here on, `prefetch_step` bytes for each step of depth.
  loop::Expr prefetch;
  loop::Expr prefetch_step;
  int64_t usual_prefetch_step = 0;  // Stands in for one that only a run knows.
};

// The sums for each row, and within it for each vector.
std::vector<loop::Expr> emit_sums(const Fusion& fusion, const Contraction& op, const Tiling& tiling,
                                  const TileOperands& tile);

// The same for one row of a matmul, from an encoded panel.
std::vector<loop::Expr> emit_decoded_sums(const Fusion& fusion, const Contraction& op,
                                          const Tiling& tiling, const TileOperands& tile);

// Where a row's elements for one tap begin: in `tile.left`, or at `tile.zeros`.
loop::Expr row_pointer(const Fusion& fusion, const Contraction& op, const TileOperands& tile,
                       loop::Expr row, const std::vector<loop::Expr>& counters);

// Calls `body` inside a loop for each tap, with their counters.
void for_each_tap(loop::Builder& b, const Contraction& op,
                  const std::function<void(const std::vector<loop::Expr>&)>& body);

}  // namespace onnxc::codegen::cpu
