// Short sums: exact products of u8 by i8 on an x86 without a dot product of bytes.
//
// `vpmaddubsw` multiplies bytes and adds them in pairs, but only in 16 bits, where they saturate.
// With constant weights it is known where they cannot (short_sum_weights.h), and the products of a
// whole run of steps are added in 16 bits before they are widened. For each step that takes
//
//   3 instructions in runs of 1,   2.5 in runs of 2,   2.25 in runs of 4,
//
// against 4 on operands of 16 bits.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "codegen/cpu/generators/contraction.h"
#include "codegen/cpu/generators/short_sum_weights.h"
#include "codegen/loop/builder.h"

namespace onnxc::codegen::cpu {

// For choosing a tile: how many sums fit the registers, and the cycles that it takes for a step.
int most_short_sums(const ShortSums& sums, int vectors, const Target& target);
double short_sum_cycles(double rows, double vectors);

// The products of one step that is safe by itself, as i32.
loop::Expr safe_products(loop::Expr left, loop::Expr weights);

// A tile has a sum for each row, and within it for each vector.
using TileSums = std::span<const loop::Variable>;

// Adds to the sums of a tile the extra steps of one tap, which has these counters, in the packed
// block of this number. `rows` point to the tap's first step.
void add_extra_steps(const Contraction& op, const Tiling& tiling, loop::Expr block,
                     const std::vector<loop::Expr>& counters, std::span<const loop::Expr> rows,
                     TileSums sums);

// `weights` are those of step `first`. Unless there is one step, that is a multiple of kLongestRun.
void add_short_sums(const Contraction& op, const Tiling& tiling, std::span<const loop::Expr> rows,
                    loop::Expr first, int64_t steps, loop::Expr weights, TileSums sums);

}  // namespace onnxc::codegen::cpu
