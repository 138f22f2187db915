// The ranges of dimensions. Private to src/ir.
//
// Beyond interval arithmetic, a sum looks into a few of its atoms, so that n - min(n, 512) is known
// not to be negative and n - 4 * (n / 4) to be below 4.
#pragma once

#include "ir/dim/node.h"

namespace onnxc::inline ir::dims {

Range range_of(const DimNode& node);  // From its operation and its operands.
bool provably_at_most(Dim a, Dim b);

}  // namespace onnxc::inline ir::dims
