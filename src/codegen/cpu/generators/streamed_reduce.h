// Reductions down long columns, such as an instance norm of an NHWC image.
//
// Walking a column at a time would read memory with a stride, on one thread. Here each reduction is
// a kernel whose tasks read segments of whole rows in order and leave partial results, and one more
// kernel stores. The segments do not depend on the number of threads.
#pragma once

#include <vector>

#include "base/target/target.h"
#include "codegen/fusion/fusion.h"

namespace onnxc::codegen::cpu {

bool suits_streaming(const Fusion& fusion);

// How many doubles the kernels need in the buffer that they share.
Dim partial_count(const Fusion& fusion, const Target& target);

// To be run in order.
std::vector<GeneratedKernel> generate_streamed_reduce(const Fusion& fusion, int partials_buffer,
                                                      const Target& target);

}  // namespace onnxc::codegen::cpu
