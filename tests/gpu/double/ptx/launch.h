// Runs a kernel's grid, a block at a time.
#pragma once

#include <vector>

#include "ptx/kernel.h"
#include "ptx/memory.h"
#include "ptx/profile.h"

namespace onnxc::cuda_double {

struct Launch {
  Extents grid;
  Extents threads;
  uint32_t shared_bytes;  // Dynamic.
  std::vector<std::byte> parameters;
};

// How the card behaves.
struct Conditions {
  int device = 0;
  bool is_reversed = false;    // The order of blocks, warps and lanes.
  std::string corrupt_matrix;  // The type whose mma gives a wrong sum, or "all".
  uint64_t max_branches = 0;   // Of a block, before it counts as hung.
  Profile* profile = nullptr;
};

// A Fault names the kernel, the block, the warp and the line.
void run_kernel(const Module& module, const Kernel& kernel, const Launch& launch, Memory& memory,
                const Conditions& conditions);

}  // namespace onnxc::cuda_double
