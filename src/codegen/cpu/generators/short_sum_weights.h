// Makes packed panels of bytes safe for short sums (short_sums.h).
//
// A run is some steps of depth in a row. It is safe if, in each 16-bit half of a column's words,
// its weights of one sign add up to at most 128: no activations can then overflow their sum. Where
// a run is not safe, a step's weights for one vector of columns move to a list of extra steps.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "codegen/cpu/generators/contraction.h"

namespace onnxc::codegen::cpu {

inline constexpr int kLongestRun = 4;  // The others divide it.

// There is a list for each [panel][block][tap][vector].
struct ExtraSteps {
  std::vector<int64_t> ends;  // Of each list, in steps.
  // Each is safe by itself: a vector of weights, and its step within the block as an i32.
  std::vector<std::byte> steps;

  static int64_t step_bytes(int lanes) { return (int64_t{lanes} + 1) * 4; }
  int64_t count() const { return ends.empty() ? 0 : ends.back(); }

  // As kernels read them: the i64 offset of each list and of the last one's end, then the steps.
  int64_t bytes() const { return ((std::ssize(ends) + 1) * 8) + std::ssize(steps); }
  void write(int lanes, std::span<std::byte> to) const;
};

// Afterwards all runs of `panels`, which count from the start of each tap of each block, are safe.
ExtraSteps take_extra_steps(const PanelLayout& layout, int lanes, int run,
                            std::span<std::byte> panels);

}  // namespace onnxc::codegen::cpu
