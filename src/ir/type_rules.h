// Type and shape inference: the one rule of each primitive, which checks its operands and gives the
// type of its result. Passes, the builder and the verifier differ only in what they do with the
// rule's conditions on dimensions: they trust them, guard them, or check them.
#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"

namespace onnxc::inline ir {

// What an operation and its operands leave open: the element type of a Cast, the shape of a
// Reshape. A rule ignores what it does not need, and of a window's shape all but the spatial axes.
struct TypeHint {
  std::optional<DType> dtype;
  std::optional<Shape> shape;
};

// Trusts the dimensions.
Type infer_type(const Graph& graph, const Operation& operation, const std::vector<Value>& operands,
                const TypeHint& hint = {});
// Adds a primitive of that type, with no guards and no folding: for passes, which know that the
// graph was right. It takes at least one operand.
Value add_inferred(Operation operation, const std::vector<Value>& operands,
                   const TypeHint& hint = {});

// Guards the conditions that a model may break, as `require` does.
Type guard_type(Graph& graph, const Operation& operation, const std::vector<Value>& operands,
                const TypeHint& hint = {});

}  // namespace onnxc::inline ir
