// The tables of the `walk_trees` kernel. T is f32 or f64.
//
//   roots        i32[trees]         a link to each tree
//   branches     i32[branches, 4]   a TreeBranch in each row
//   thresholds   T[branches]
//   leaves       i32[leaves + 1]    where the votes of each leaf begin
//   targets      i32[votes]
//   weights      T[votes]
//
// A link is the position of a branch, or the complement (~) of that of a leaf. A branch links only
// to later branches, so that every walk ends.
#pragma once

#include <array>
#include <cstdint>

namespace onnxc {

// How a feature may compare with a threshold.
inline constexpr int32_t kBelow = 1;
inline constexpr int32_t kEqual = 2;
inline constexpr int32_t kAbove = 4;
inline constexpr int32_t kMissing = 8;  // The feature is NaN.

struct TreeBranch {
  int32_t feature = 0;
  int32_t true_outcomes = 0;          // A union of the bits above.
  std::array<int32_t, 2> links = {};  // If false, and if true.
};
inline constexpr int64_t kTreeBranchFields = sizeof(TreeBranch) / sizeof(int32_t);

}  // namespace onnxc
