// Element-wise work, copies and gathers.
#pragma once

#include "base/target/target.h"
#include "codegen/fusion/fusion.h"

namespace onnxc::codegen::gpu {

GeneratedKernel generate_map(const Fusion& fusion, const Gpu& gpu);

// How many neighbours along the `run` of axes a thread should take at once: up to 16 bytes of the
// widest type that moves along it. They divide its length.
int vector_lanes(const Fusion& fusion, const Axes& run);

}  // namespace onnxc::codegen::gpu
