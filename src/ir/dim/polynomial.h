// A dimension opened up as a sum of products of atoms. Private to src/ir.
//
// Arithmetic gives nothing where a coefficient would overflow or the result would grow too large.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/dim/node.h"

namespace onnxc::inline ir::dims {

struct Term {
  int64_t coefficient = 1;            // Never 0.
  std::vector<const DimNode*> atoms;  // Oldest first.
};

// Highest degree first, then by the age of the atoms; so a constant is last. Zero has no terms.
using Polynomial = std::vector<Term>;

Polynomial expand(Dim dim);
Polynomial expand(const DimNode& node);
Dim to_dim(const Polynomial& polynomial);

// a + factor * b
std::optional<Polynomial> add_multiple(Polynomial a, int64_t factor, const Polynomial& b);
std::optional<Polynomial> multiply(const Polynomial& a, const Polynomial& b);
// Nothing, too, unless `divisor` is a factor.
std::optional<Polynomial> divide_exactly(Polynomial dividend, const Polynomial& divisor);

}  // namespace onnxc::inline ir::dims
