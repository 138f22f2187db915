// The values of dimensions, for those who allocate or index by them.
#pragma once

#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "base/support/tracked_size.h"
#include "ir/dim.h"

namespace onnxc::inline ir {

// The symbols of one run. The parts of large expressions are remembered, so that a chain in which
// each dimension builds on the last takes linear time.
class DimValues {
 public:
  explicit DimValues(size_t symbol_count) : symbols_(symbol_count) {}

  void bind(int symbol, int64_t value);
  std::span<const int64_t> symbols() const { return symbols_; }

  // As `evaluate`, but throws Kind::LimitExceeded where an overflow has made the value meaningless.
  int64_t checked(Dim dim);

 private:
  std::vector<int64_t> symbols_;
  std::unordered_map<Dim, TrackedSize, DimHash> known_;
  int newest_known_ = -1;  // No entry of `known_` mentions a later symbol.
};

}  // namespace onnxc::inline ir
