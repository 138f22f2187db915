// Operators that take or give positions.
#include "frontend/importer/node.h"
#include "frontend/operators/families.h"
#include "ir/library/library.h"

namespace onnxc::frontend {
namespace {

Value gather_along_axis(Node& node) {
  const Value data = node.input(0);
  return take(data, node.input(1, kIndices), node.axis("axis", 0, data.rank()));
}

Values non_zero(Node& node) { return call_kernel(node.graph(), "nonzero", node.operands()); }

constexpr Operator kOperators[] = {
    {"Gather", 1, 2, 2, gather_along_axis},
    {"NonZero", 9, 1, 1, non_zero},
};

}  // namespace

std::span<const Operator> indexing_operators() { return kOperators; }

}  // namespace onnxc::frontend
