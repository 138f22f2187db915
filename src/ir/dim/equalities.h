// Equalities between dimensions, kept as replacements of atoms. Private to src/ir.
#pragma once

#include <unordered_map>

#include "ir/dim.h"

namespace onnxc::inline ir::dims {

class Equalities {
 public:
  Dim resolve(Dim dim) const;
  // Has no effect unless one side can be replaced by the other.
  void merge(Dim a, Dim b);
  Equalities inherited() const;  // A copy for an inner region.

 private:
  std::unordered_map<Dim, Dim, DimHash> replacements_;      // None mentions a replaced atom.
  mutable std::unordered_map<Dim, Dim, DimHash> resolved_;  // Answers since the last merge.
};

}  // namespace onnxc::inline ir::dims
