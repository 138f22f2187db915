// What a GPU's kernels and the launcher agree on. Stored programs rely on all of it: add, never
// change.
//
// A kernel is the one entry of a PTX module. Its grid and its blocks have one dimension, and all
// its shared memory is dynamic. Each parameter has 64 bits: the step's buffers, the step's
// parameters, and then those of GpuParameter.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace onnxc::runtime {

enum class GpuParameter : uint8_t {
  Scratch,     // The address of a GpuScratch.
  FirstBlock,  // Added to a block's number: a step with more than kMaxGrid takes several launches.
  Step,        // Any number below 2^31 by which the launcher knows the step.
};
inline constexpr int kGpuParameterCount = static_cast<int>(GpuParameter::Step) + 1;

inline constexpr int64_t kMaxGrid = (int64_t{1} << 31) - 1;
inline constexpr int kMaxGpuParameters = 4096 / 8;
inline constexpr int kWarpSize = 32;
// Every buffer starts at a multiple of this, a caller's too. It is the widest access.
inline constexpr int64_t kGpuAlignment = 16;

// The first bad index of a run. The kernel skips the access and goes on, and so do later ones.
struct GpuTrap {
  int64_t check;  // 0, or the step times 2^32 plus one more than the number of its check.
  int64_t index;
  int64_t extent;
};

// Starts as zeros. Only one kernel at a time may use it.
struct GpuScratch {
  static constexpr int kCounters = 1 << 14;

  GpuTrap trap;
  alignas(64) int32_t counters[kCounters];  // A kernel sets those that it uses back to zero.
};

// The entry of the kernel that a plan calls `name`.
inline std::string gpu_entry_name(std::string_view name) {
  std::string entry = "onnxc_";
  for (const char c : name) entry += (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') ? c : '_';
  return entry;
}

}  // namespace onnxc::runtime
