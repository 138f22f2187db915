// What the kernels that look up keys and n-grams ask of their tables.
#pragma once

#include <cmath>
#include <cstdint>

namespace onnxc::inline ir {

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

}  // namespace onnxc::inline ir
