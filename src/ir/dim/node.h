// The interned nodes behind Dim, and what the files of this folder share. Private to src/ir.
#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "base/support/checked.h"
#include "ir/dim.h"

namespace onnxc::inline ir {

// In normal form a Multiply is a coefficient, unless that is 1, and atoms; an Add is such terms.
struct DimNode {
  DimParts::Op op = DimParts::Op::Symbol;
  bool opaque = false;  // An Add or a Multiply of any two dimensions, which counts as one atom.
  bool wild = false;    // See `is_wild`.
  int id = 0;           // In order of creation, so larger than that of any operand.
  int newest_symbol = -1;
  int tree_size = 1;  // With shared parts counted each time. Saturates.
  uint64_t hash = 0;
  Range range;
  std::vector<Dim> operands;
  DimTable::State* table = nullptr;
};

namespace dims {

// The one node with these operands, of which at least one is no constant; or the constant, if the
// node could have only one value.
Dim intern(DimParts::Op op, std::vector<Dim> operands, bool opaque = false);

const Symbol& symbol_of(const DimNode& node);

// Whether `dim` takes a number beyond kMaxExtent from a constant or from data. Arithmetic on such a
// dimension may well saturate, so the laws of algebra are not trusted for it.
bool is_wild(Dim dim);
bool is_atom(Dim dim);
bool is_symbol(Dim dim);
// The order of operands: by age, and constants last.
bool comes_before(Dim a, Dim b);
// What an operation gives at run time.
TrackedSize compute(DimParts::Op op, TrackedSize a, TrackedSize b);
inline int64_t compute(DimParts::Op op, int64_t a, int64_t b) {
  return compute(op, TrackedSize(a), TrackedSize(b)).saturated();
}

// ---- The ranges of dimensions.
//
// Beyond interval arithmetic, a sum looks into a few of its atoms, so that n - min(n, 512) is known
// not to be negative and n - 4 * (n / 4) to be below 4.

Range range_of(const DimNode& node);  // From its operation and its operands.
bool provably_at_most(Dim a, Dim b);

// ---- A dimension opened up as a sum of products of atoms.
//
// Arithmetic gives nothing where a coefficient would overflow or the result would grow too large.

struct Monomial {
  int64_t coefficient = 1;            // Never 0.
  std::vector<const DimNode*> atoms;  // Oldest first.
};

// Highest degree first, then by the age of the atoms; so a constant is last. Zero has no terms.
using Polynomial = std::vector<Monomial>;

Polynomial expand(Dim dim);
Polynomial expand(const DimNode& node);
Dim to_dim(const Polynomial& polynomial);

// a + factor * b
std::optional<Polynomial> add_multiple(Polynomial a, int64_t factor, const Polynomial& b);
std::optional<Polynomial> multiply(const Polynomial& a, const Polynomial& b);
// Nothing, too, unless `divisor` is a factor.
std::optional<Polynomial> divide_exactly(Polynomial dividend, const Polynomial& divisor);

// ---- Equalities between dimensions, kept as replacements of atoms.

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

}  // namespace dims
}  // namespace onnxc::inline ir
