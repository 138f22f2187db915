#include "frontend/operators/shared/lists.h"

namespace onnxc::frontend {

Value list_input(const Node& node, int index, std::string_view name, Dim length, TypeSet types) {
  const Value list = node.input_of_rank(index, 1, types);
  node.require(equal(list.dim(0), length), Kind::ShapeMismatch,
               "input '{}' has {} values, but must have {}", name, list.dim(0), length);
  return reshape(list, {length});
}

Shape sizes_input(const Node& node, int index, std::string_view name, int length) {
  Shape sizes = as_dims(list_input(node, index, name, length, kIndices));
  for (const Dim size : sizes) {
    node.require(at_least(size, 0), Kind::InvalidValue,
                 "input '{}' is {}, but no size may be negative", name, sizes);
  }
  return sizes;
}

Axes listed_axes(const Node& node, int rank) {
  const Integers axes = node.integers("axes", {});
  return axes.empty() ? axis_range(0, rank) : checked_axes(axes, rank);
}

}  // namespace onnxc::frontend
