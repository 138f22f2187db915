// The interned nodes behind Dim. Private to src/ir.
#pragma once

#include <cstdint>
#include <vector>

#include "base/support/tracked_size.h"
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

}  // namespace dims
}  // namespace onnxc::inline ir
