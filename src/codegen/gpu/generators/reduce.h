// Reductions and scans, by teams of threads. Each gives its launches in order.
#pragma once

#include <vector>

#include "codegen/gpu/generators/teams.h"

namespace onnxc::codegen::gpu {

// Reductions over the same axes and the element-wise work around them. A short line of a static
// length stays in registers, so that a softmax or a norm reads memory once; any other is read once
// for each reduction. The buffer has the teams' `partial_words` for each reduction.
std::vector<GeneratedKernel> generate_reduce(const Fusion& fusion, const Teams& teams,
                                             int partials_buffer, const Gpu& gpu);

// Term 0 is the operand, and the anchor is the result. Floats are combined in double.
std::vector<GeneratedKernel> generate_scan(const Fusion& fusion, Combiner combiner,
                                           const Teams& teams, int partials_buffer, const Gpu& gpu);

}  // namespace onnxc::codegen::gpu
