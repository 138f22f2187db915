// The plain loop generators. Between them they take any fusion without an anchor.
#pragma once

#include <optional>

#include "base/target/target.h"
#include "codegen/fusion/fusion.h"

namespace onnxc::codegen::cpu {

// Element-wise work, copies, gathers and scatters. A fusion that scatters runs as one task, in
// order.
GeneratedKernel generate_map(const Fusion& fusion, const Target& target);

// For `generate_map`: nothing unless an operand lies across the result.
std::optional<GeneratedKernel> generate_transposing_map(const Fusion& fusion, const Target& target);

// Reductions over the same axes and the element-wise work around them, a row at a time, so that a
// softmax or a norm reads memory once. Long float sums are blocked, and the blocks add up in
// double.
GeneratedKernel generate_reduce(const Fusion& fusion, const Target& target);

// Walks the one reduced axis in order. Term 0 is the operand, and the anchor is the result.
GeneratedKernel generate_scan(const Fusion& fusion, const Scan& scan, const Target& target);
GeneratedKernel generate_arg_reduce(const Fusion& fusion, const ArgReduce& arg,
                                    const Target& target);

// The lanes of one register for the widest float that the fusion works in, or for 32 bits.
int native_lanes(const Fusion& fusion, const Target& target);

}  // namespace onnxc::codegen::cpu
