// A stable sort of pairs of i64 by their first, in global memory.
//
// Each launch merges several sorted runs into one: a thread finds the rank of its pair in each of
// the other runs by bisection. Neighbouring threads probe the same places, so the caches serve
// them.
#pragma once

#include <vector>

#include "base/target/target.h"
#include "codegen/fusion/fusion.h"

namespace onnxc::codegen::gpu {

inline constexpr int64_t kPairBytes = 16;

struct MergeSort {
  std::vector<GeneratedKernel> launches;  // Those that a run does not need have no blocks.
  Dim first;                              // Where the sorted pairs start: 0 or `count`.
};

// The buffer has room for twice `count` pairs, and starts with those to sort.
MergeSort generate_merge_sort(int buffer, Dim count, const Gpu& gpu);

}  // namespace onnxc::codegen::gpu
