#include "frontend/operators/shared/steps.h"

#include <utility>

#include "frontend/operators/shared/formulas.h"

namespace onnxc::frontend {

LoopPlan counted_loop(const Node& node, Dim iterations, Values carried) {
  return {.max_iterations = dim_value(node.graph(), iterations),
          .condition = scalar(node.graph(), DType::Bool, 1),
          .carried = std::move(carried)};
}

Value backwards(Value steps) { return slice(steps, 0, steps.dim(0) - 1, steps.dim(0), -1); }

void require_lengths(const Node& node, Value lengths, Dim most) {
  const Axes all = axis_range(0, lengths.rank());
  // The identities of an empty batch must not pass for lengths.
  const Dim longest = node.dim_of(reshape(maximum(reduce_max(lengths, all), 0), {}));
  const Dim shortest = node.dim_of(reshape(minimum(reduce_min(lengths, all), 0), {}));
  node.require(at_most(longest, most), Kind::InvalidValue,
               "a sequence length of {} is past the end of {} steps", longest, most);
  node.require(at_least(shortest, 0), Kind::InvalidValue, "a sequence length of {} is negative",
               shortest);
}

Value sequence_lengths(const Node& node, int index, Dim batch, Dim steps) {
  const Value lengths = cast(input_of_shape(node, index, {batch}, kIndices), DType::I64);
  require_lengths(node, lengths, steps);
  return lengths;
}

Value input_of_shape(const Node& node, int index, const Shape& shape, TypeSet types) {
  const Value x = node.input_of_rank(index, static_cast<int>(shape.size()), types);
  for (int axis = 0; axis < x.rank(); ++axis) {
    node.require(equal(x.dim(axis), shape[axis]), Kind::ShapeMismatch,
                 "input {} is {}, but must have the shape {}", index, x, shape);
  }
  return reshape(x, shape);
}

Value parameter_of_shape(const Node& node, int index, const Shape& shape) {
  const Value x = input_of_shape(node, index, shape, kFloats);
  node.expect_same_dtype(node.operand(0), x);
  return widen(x);
}

}  // namespace onnxc::frontend
