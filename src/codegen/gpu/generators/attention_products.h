// A warp's two products in an attention, on the tensor cores.
#pragma once

#include <functional>
#include <vector>

#include "codegen/gpu/generators/attention_tiles.h"

namespace onnxc::codegen::gpu {

// Fragments of f32 sums, as the PTX manual lays them out, for 16 rows by 8 columns each.
using SumFragments = std::vector<loop::Expr>;

// The 16 queries from `row` on, by the `count` keys from `key` on.
SumFragments multiply_by_keys(KernelBuilder& b, const OperandTile& queries, loop::Expr row,
                              const OperandTile& keys, loop::Expr key, int count);
// The weights, from 0 to 1, by the `columns` from `column` on of the values from `key` on. `use`
// gets each fragment of the product with its number, as soon as it is whole.
void multiply_by_values(KernelBuilder& b, const SumFragments& weights, const OperandTile& values,
                        loop::Expr key, loop::Expr column, int columns,
                        const std::function<void(int, loop::Expr)>& use);

}  // namespace onnxc::codegen::gpu
