// The forms of the tables that operators build for library kernels: trees, sorted keys and blocks.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <span>
#include <string_view>
#include <type_traits>

namespace onnxc::inline ir {

// The tables of the `walk_trees` kernel. T is f32 or f64.
//
//   roots        i32[trees]         a link to each tree
//   branches     i64[branches, ...] the bytes of a TreeBranch<T> in each row
//   outcomes     u8[branches]       for which outcomes each branch takes its second link
//   leaves       i32[leaves + 1]    where the votes of each leaf begin
//   targets      i32[votes]
//   weights      T[votes]
//
// A link is the position of a branch, or the complement (~) of that of a leaf. A branch links only
// to later branches, so that every walk ends. If the attribute `even_votes` is n > 0, each leaf
// votes for the targets 0 to n - 1 in that order.

// How a feature may compare with a threshold.
inline constexpr int32_t kBelow = 1;
inline constexpr int32_t kEqual = 2;
inline constexpr int32_t kAbove = 4;
inline constexpr int32_t kMissing = 8;  // The feature is NaN.

// A plain branch takes its second link for a greater feature, and its first for any other number.
// Walks look up `outcomes` only for a NaN, or where a branch's feature has this bit.
inline constexpr uint32_t kNotPlain = uint32_t{1} << 31;

template <class Real>
struct TreeBranch {
  std::array<int32_t, 2> links = {};
  Real threshold = 0;
  // As wide as the threshold, which leaves no padding.
  std::conditional_t<sizeof(Real) == sizeof(uint32_t), uint32_t, uint64_t> feature = 0;
};

template <class Real>
inline constexpr int64_t kTreeBranchWords = sizeof(TreeBranch<Real>) / sizeof(int64_t);

// The order of sorted keys. All NaNs are one key, which comes last.
struct KeyOrder {
  bool operator()(double a, double b) const { return a < b || (std::isnan(b) && !std::isnan(a)); }
  template <class Key>
  bool operator()(const Key& a, const Key& b) const {
    return a < b;
  }
};

// N-grams form a trie, whose root is state 0. This is the key of the edge from `state` by `token`.
inline int64_t trie_edge(int64_t state, int64_t token) {
  return static_cast<int64_t>((static_cast<uint64_t>(state) << 32) | static_cast<uint64_t>(token));
}

inline constexpr int64_t kNoColumn = -1;  // Of an edge that only leads to longer n-grams.

// A format of DequantizePacked: a block of numbers as small quantised values and their scales.
struct BlockFormat {
  std::string_view name;
  int64_t elements;  // In one block, as are the bytes.
  int64_t bytes;
  void (*decode)(std::span<const uint8_t> block, std::span<float> numbers);
};

// Throws Kind::UnsupportedType, with the names that there are.
const BlockFormat& block_format(std::string_view name);

}  // namespace onnxc::inline ir
