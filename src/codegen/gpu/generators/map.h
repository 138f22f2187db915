// Element-wise work, copies and gathers.
#pragma once

#include <optional>
#include <vector>

#include "base/target/target.h"
#include "codegen/fusion/fusion.h"
#include "codegen/fusion/point.h"

namespace onnxc::codegen::gpu {

GeneratedKernel generate_map(const Fusion& fusion, const Gpu& gpu);

// For `generate_map`: nothing unless an operand lies across the result.
std::optional<GeneratedKernel> generate_transposing_map(const Fusion& fusion, const Gpu& gpu);

// How many neighbours along the `run` of axes a thread should take at once: up to 16 bytes of the
// widest type that moves along it. They divide its length.
int vector_lanes(const Fusion& fusion, const Axes& run);

// The vectors along the inner axes, which the lanes divide, numbered in row-major order.
Dim vector_count(const Fusion& fusion, const SplitAxes& axes, int lanes);
std::vector<Coordinate> vector_at(const Fusion& fusion, const SplitAxes& axes, int lanes,
                                  loop::Expr number);

}  // namespace onnxc::codegen::gpu
