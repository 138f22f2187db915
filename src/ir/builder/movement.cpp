// The builder for views, and for the primitives that move elements.
#include <algorithm>
#include <numeric>
#include <vector>

#include "ir/builder/emit.h"
#include "ir/dim/node.h"

namespace onnxc::inline ir {

using namespace builder;

namespace {

bool all_equal(const Shape& dims, Dim value) {
  return std::all_of(dims.begin(), dims.end(), [&](Dim dim) { return dim == value; });
}

// For each axis, whether `axes` lists it.
std::vector<bool> listed_axes(Graph& graph, const Axes& axes, size_t rank) {
  std::vector<bool> listed(rank);
  for (const int axis : axes) {
    const int place = checked_axis(graph, axis, rank);
    if (listed[place]) fail(graph, Kind::InvalidAttribute, "axis {} is listed twice", {Dim(place)});
    listed[place] = true;
  }
  return listed;
}

void check_one_for_each_axis(Value x, size_t count, const char* what) {
  if (count != x.shape().size())
    fail(x.graph(), Kind::ShapeMismatch, "{} has rank {}, but there are {} {}",
         {x.type(), Dim(x.rank()), Dim(static_cast<int64_t>(count)), std::string(what)});
}

// Keeps the sums of amounts from saturating.
void require_amounts(Graph& graph, const Shape& amounts) {
  for (const Dim amount : amounts) {
    if (dims::is_wild(amount))
      require(graph, at_least(amount, -kMaxExtent) && at_most(amount, kMaxExtent),
              Kind::LimitExceeded, "a padding of {} is too large: the limit is 2^48", {amount});
  }
}

// What is left of `x` in the padded `shape`. A crop on one side may reach into the other's padding.
Value cropped(Value x, const Shape& before, const Shape& after, const Shape& shape) {
  const Shape own = shape_of(x);
  Shape starts;
  Shape sizes;
  for (size_t axis = 0; axis < own.size(); ++axis) {
    const Dim front = max(-before[axis], 0);
    const bool only_crops = before[axis].range().max <= 0 && after[axis].range().max <= 0;
    const bool keeps_all = front == 0 && after[axis].range().min >= 0;
    starts.push_back(only_crops || keeps_all ? front : min(front, own[axis]));
    const Dim kept = own[axis] - front - max(-after[axis], 0);
    sizes.push_back(only_crops ? shape[axis] : keeps_all ? own[axis] : max(kept, 0));
  }
  return slice(x, starts, Shape(own.size(), 1), sizes);
}

// Reports what is certain already. A run checks every index anyway.
void check_known_indices(Value indices, Dim extent) {
  for (const Dim index : known_dims(indices).value_or(Shape())) {
    if (at_least(index, -extent).disproved() || at_most(index, extent - 1).disproved())
      fail(indices.graph(), Kind::IndexOutOfRange,
           "index {} is out of range for an axis of size {}", {index, extent});
  }
}

// A Gather or a Scatter, whose `operands` begin with the data. The indices broadcast to `shape`.
Value index_into(const Operation& operation, std::vector<Value> operands, const Axes& follows,
                 std::span<const Value> indices, const Shape& shape) {
  const Value data = operands[0];
  const size_t first_index = operands.size();
  operands.insert(operands.end(), indices.begin(), indices.end());
  guard_type(data.graph(), operation, operands, {.shape = shape});
  const Shape own = shape_of(data);
  auto next = indices.begin();
  for (size_t axis = 0; axis < own.size(); ++axis) {
    if (follows[axis] != kIndexed) continue;
    const Value index = *next++;
    require_stretch(index, shape);
    if (product(shape) != 0) check_known_indices(index, own[axis]);
  }
  for (Value& index : std::span(operands).subspan(first_index)) index = stretched(index, shape);
  for (Value& x : std::span(operands).first(first_index)) x = retyped(x, x.shape());
  return emit(data.graph(), operation, operands, {.shape = shape});
}

}  // namespace

Value reshape(Value x, const Shape& shape) {
  Graph& graph = x.graph();
  const Shape target = graph.resolve(shape);
  if (shape_of(x) == target) return x;
  guard_type(graph, Reshape{}, {x}, {.shape = target});
  return retyped(x, target);
}

Value transpose(Value x, const Axes& order) {
  const Shape own = shape_of(x);
  check_one_for_each_axis(x, order.size(), "axes in the permutation");
  listed_axes(x.graph(), order, own.size());
  Transpose operation;
  for (const int axis : order) operation.order.push_back(checked_axis(x.graph(), axis, own.size()));
  return std::ranges::is_sorted(operation.order) ? x : build(x.graph(), operation, {x});
}

Value broadcast_to(Value x, const Shape& shape) {
  Graph& graph = x.graph();
  if (shape_of(x) == graph.resolve(shape)) return x;
  require_extents(graph, shape);
  require_stretch(x, shape);
  Shape own = shape_of(x);
  own.insert(own.begin(), shape.size() - own.size(), 1);
  x = retyped(x, own);
  return own == graph.resolve(shape) ? x : emit(graph, Broadcast{}, {x}, {.shape = shape});
}

Value slice(Value x, const Shape& starts, const Shape& steps, const Shape& sizes) {
  Graph& graph = x.graph();
  const Shape own = shape_of(x);
  ONNXC_CHECK(starts.size() == own.size() && steps.size() == own.size() &&
              sizes.size() == own.size());
  const Shape shape = graph.resolve(sizes);
  Slice operation{graph.resolve(starts), graph.resolve(steps)};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis].range().max <= 1) operation.steps[axis] = 1;  // No step is ever taken.
  }
  if (shape == own && all_equal(operation.starts, 0) && all_equal(operation.steps, 1)) return x;
  if (const Value part = slice_before_expanding(x, operation, shape)) return part;
  return emit(graph, std::move(operation), {retyped(x, own)}, {.shape = shape});
}

Value slice(Value x, int axis, Dim start, Dim size, Dim step) {
  Shape sizes = shape_of(x);
  axis = checked_axis(x.graph(), axis, sizes.size());
  Shape starts(sizes.size(), 0);
  Shape steps(sizes.size(), 1);
  starts[axis] = start;
  steps[axis] = step;
  sizes[axis] = size;
  return slice(x, starts, steps, sizes);
}

Value pad(Value x, Value fill, const Shape& before, const Shape& after) {
  Graph& graph = x.graph();
  Shape shape = shape_of(x);
  check_same_dtype(x.type(), fill.type());
  fill = retyped(reshape(fill, {}), {});
  for (const Shape* amounts : {&before, &after}) {
    check_one_for_each_axis(x, amounts->size(), "amounts of padding");
    require_amounts(graph, *amounts);
  }
  for (size_t axis = 0; axis < shape.size(); ++axis)
    shape[axis] = graph.resolve(shape[axis] + before[axis] + after[axis]);
  require_extents(graph, shape);

  x = cropped(x, graph.resolve(before), graph.resolve(after), shape);
  const Shape own = shape_of(x);
  if (own == shape) return x;
  Shape offsets = graph.resolve(before);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    offsets[axis] = max(offsets[axis], 0);
    if (offsets[axis] != 0 && after[axis].range().min < 0)
      offsets[axis] = min(offsets[axis], shape[axis]);
  }
  return emit(graph, Pad{std::move(offsets)}, {retyped(x, own), fill}, {.shape = shape});
}

Value concat(std::span<const Value> parts, int axis) {
  if (parts.empty()) throw Error(Kind::InvalidGraph, "there is nothing to concatenate");
  Graph& graph = parts[0].graph();
  axis = checked_axis(graph, axis, shape_of(parts[0]).size());
  Shape shape = guard_type(graph, Concat{axis}, {parts.begin(), parts.end()}).shape;
  const Slice whole = {Shape(shape.size(), 0), Shape(shape.size(), 1)};
  std::vector<Value> operands;
  for (const Value part : parts) {
    shape[axis] = graph.resolve(part.dim(axis));
    if (shape[axis] == 0) continue;
    // Where only a guard makes the sizes equal, a reshape would fix the layout. A slice does not.
    operands.push_back(graph.resolve(part.shape()) == graph.resolve(shape)
                           ? retyped(part, shape)
                           : emit(graph, whole, {part}, {.shape = shape}));
  }
  if (operands.size() <= 1) return operands.empty() ? parts[0] : operands[0];
  return emit(graph, Concat{axis}, operands);
}

Value unsqueeze(Value x, const Axes& axes) {
  const Shape own = shape_of(x);
  auto next = own.begin();
  Shape shape;
  for (const bool added : listed_axes(x.graph(), axes, own.size() + axes.size()))
    shape.push_back(added ? 1 : *next++);
  return retyped(x, shape);
}

Value squeeze(Value x, const Axes& axes) {
  const Shape own = shape_of(x);
  const std::vector<bool> removed = listed_axes(x.graph(), axes, own.size());
  Shape shape;
  for (int axis = 0; axis < std::ssize(own); ++axis) {
    if (!removed[axis]) {
      shape.push_back(own[axis]);
    } else if (own[axis] != 1) {
      require(x.graph(), equal(own[axis], 1), Kind::ShapeMismatch,
              "cannot squeeze axis {} of {}\nits size is {}, not 1",
              {Dim(axis), x.type(), own[axis]});
    }
  }
  return retyped(x, shape);
}

Value gather(Value data, const Axes& follows, std::span<const Value> indices, const Shape& shape) {
  return index_into(Gather{follows}, {data}, follows, indices, shape);
}

Value scatter(Value data, const Axes& follows, std::span<const Value> indices, Value updates,
              Combiner combiner) {
  return index_into(Scatter{follows, combiner}, {data, updates}, follows, indices,
                    shape_of(updates));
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
