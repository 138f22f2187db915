// A program's kernels and weights on one card, for all of its callers. Private to the runtime.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "runtime/cuda/kernel.h"
#include "runtime/cuda/memory.h"
#include "runtime/format/plan.h"

namespace onnxc::runtime::cuda {

struct HostWeight {
  std::shared_ptr<const std::byte> data;  // Null for a buffer that is not to be copied.
  int64_t bytes = 0;
};

// Immutable.
struct ResidentProgram {
  std::vector<Kernel> kernels;
  std::vector<Memory> weights;  // By buffer.
};

// It needs no context. Weights that another program has on the card, from the same host memory, are
// not copied again. Throws Kind::UnsupportedGpu if the card is too small for a kernel, and
// Kind::GpuFailed if it gets one of the plan's known answers wrong.
ResidentProgram load_onto(const Card& card, const plan::Plan& plan, std::span<const std::byte> code,
                          std::span<const HostWeight> weights);

}  // namespace onnxc::runtime::cuda
