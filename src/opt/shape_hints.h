// Guesses at dynamic sizes, for choices that are made before a run. They only ever affect speed.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "ir/dim_walk.h"

namespace onnxc::opt {

class ShapeHints {
 public:
  explicit ShapeHints(const DimTable& dims) {
    for (int number = 0; number < dims.symbol_count(); ++number) {
      const Range range = dims.symbol(number).range;
      symbols_.push_back(std::max(std::min(kGuess, range.max), range.min));
      sizes_.replace(number, symbols_.back());
    }
  }

  int64_t operator()(Dim dim) const { return sizes_(dim).constant(); }
  const std::vector<int64_t>& symbols() const { return symbols_; }

 private:
  static constexpr int64_t kGuess = 96;

  std::vector<int64_t> symbols_;
  mutable DimSubstitution sizes_;  // It remembers, so a long chain of expressions is walked once.
};

}  // namespace onnxc::opt
