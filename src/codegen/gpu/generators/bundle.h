// Runs independent kernels side by side in one launch, each on its own range of the blocks.
#pragma once

#include <span>

#include "base/target/target.h"
#include "codegen/fusion/fusion.h"

namespace onnxc::codegen::gpu {

// The parts have as many threads and no shared memory. They number their buffers, which are
// `buffers` in all, and their checks as the whole does.
GeneratedKernel generate_bundle(std::span<const GeneratedKernel> parts, int buffers,
                                const Gpu& gpu);

}  // namespace onnxc::codegen::gpu
