#include <algorithm>
#include <numeric>

#include "ir/builder/emit.h"

namespace onnxc::inline ir {

using namespace builder;

namespace {

// Reports what is certain already. A run checks every index anyway.
void check_known_indices(Value indices, Dim extent) {
  for (const Dim index : known_dims(indices).value_or(Shape())) {
    if (at_least(index, -extent).disproved() || at_most(index, extent - 1).disproved())
      fail(indices.graph(), Kind::IndexOutOfRange,
           "index {} is out of range for an axis of size {}", {index, extent});
  }
}

// Checks that `data` can be addressed from every position of `shape`, and gives the index operands.
std::vector<Value> index_operands(Value data, const Axes& follows, std::span<const Value> indices,
                                  const Shape& shape) {
  const Shape own = shape_of(data);
  ONNXC_CHECK(follows.size() == own.size());
  ONNXC_CHECK(std::count(follows.begin(), follows.end(), kIndexed) == std::ssize(indices));
  auto next = indices.begin();
  for (int axis = 0; axis < std::ssize(own); ++axis) {
    if (follows[axis] == kIndexed) {
      const Value index = *next++;
      check_dtype(index.dtype() == DType::I64 || index.dtype() == DType::I32, index, "i32 or i64");
      require_stretch(index, shape);
      if (product(shape) != 0) check_known_indices(index, own[axis]);
      continue;
    }
    ONNXC_CHECK(follows[axis] >= 0 && follows[axis] < std::ssize(shape));
    if (const Dim reach = shape[follows[axis]]; reach != own[axis]) {
      require(data.graph(), at_most(reach, own[axis]), Kind::ShapeMismatch,
              "cannot index {} with the shape {}\nalong axis {} that takes {} elements of {}",
              {data.type(), shape, Dim(axis), reach, own[axis]});
    }
  }
  std::vector<Value> operands;
  for (const Value index : indices) operands.push_back(stretched(index, shape));
  return operands;
}

}  // namespace

Value gather(Value data, const Axes& follows, std::span<const Value> indices, const Shape& shape) {
  require_extents(data.graph(), shape);
  std::vector<Value> operands = index_operands(data, follows, indices, shape);
  operands.insert(operands.begin(), retyped(data, data.shape()));
  return emit(data.graph(), Gather{follows}, operands, data.dtype(), shape);
}

Value scatter(Value data, const Axes& follows, std::span<const Value> indices, Value updates,
              Combiner combiner) {
  check_same_dtype(data, updates);
  check_combinable(combiner, data);
  std::vector<Value> operands = index_operands(data, follows, indices, shape_of(updates));
  operands.insert(operands.begin(),
                  {retyped(data, data.shape()), retyped(updates, updates.shape())});
  return emit(data.graph(), Scatter{follows, combiner}, operands, data.dtype(), data.shape());
}

Value take(Value data, Value indices, int axis) {
  const Shape own = shape_of(data);
  axis = checked_axis(data.graph(), axis, own.size());
  Shape index_shape = shape_of(indices);

  Shape shape(own.begin(), own.begin() + axis);
  shape.insert(shape.end(), index_shape.begin(), index_shape.end());
  Axes follows(own.size(), kIndexed);
  std::iota(follows.begin(), follows.begin() + axis, 0);
  std::iota(follows.begin() + axis + 1, follows.end(), static_cast<int>(shape.size()));
  shape.insert(shape.end(), own.begin() + axis + 1, own.end());

  index_shape.resize(shape.size() - axis, 1);
  const Value aligned = retyped(indices, index_shape);
  return gather(data, follows, {&aligned, 1}, shape);
}

}  // namespace onnxc::inline ir
