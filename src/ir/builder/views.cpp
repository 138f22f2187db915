#include <algorithm>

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

// Guards that the parts agree but for `axis`, and gives the shape of the first.
Shape common_shape(std::span<const Value> parts, int axis) {
  Graph& graph = parts[0].graph();
  const Shape first = shape_of(parts[0]);
  for (const Value part : parts.subspan(1)) {
    const Shape own = shape_of(part);
    check_same_dtype(parts[0], part);
    if (own.size() != first.size())
      fail(graph, Kind::ShapeMismatch, "cannot concatenate {} and {}, whose ranks differ",
           {parts[0].type(), part.type()});
    for (int i = 0; i < std::ssize(own); ++i) {
      if (i == axis || own[i] == first[i]) continue;
      require(graph, equal(first[i], own[i]), Kind::ShapeMismatch,
              "cannot concatenate {} and {} along axis {}\nalong axis {} they have {} and {}",
              {parts[0].type(), part.type(), Dim(axis), Dim(i), first[i], own[i]});
    }
  }
  return graph.resolve(first);
}

}  // namespace

Value reshape(Value x, const Shape& shape) {
  Graph& graph = x.graph();
  const Shape own = shape_of(x);
  const Shape target = graph.resolve(shape);
  if (own == target) return x;
  require_extents(graph, target);
  const Dim count = product(own);
  const Dim target_count = product(target);
  if (count != target_count)
    require(graph, equal(count, target_count), Kind::ShapeMismatch,
            "cannot reshape {} to {}\nthey have {} and {} elements",
            {x.type(), target, count, target_count});
  return retyped(x, target);
}

Value transpose(Value x, const Axes& order) {
  const Shape own = shape_of(x);
  check_one_for_each_axis(x, order.size(), "axes in the permutation");
  listed_axes(x.graph(), order, own.size());
  Transpose operation;
  Shape shape;
  for (const int axis : order) {
    operation.order.push_back(checked_axis(x.graph(), axis, own.size()));
    shape.push_back(own[operation.order.back()]);
  }
  if (std::is_sorted(operation.order.begin(), operation.order.end())) return x;
  return emit(std::move(operation), {retyped(x, own)}, x.dtype(), shape);
}

Value broadcast_to(Value x, const Shape& shape) {
  Graph& graph = x.graph();
  if (shape_of(x) == graph.resolve(shape)) return x;
  require_extents(graph, shape);
  require_stretch(x, shape);
  Shape own = shape_of(x);
  own.insert(own.begin(), shape.size() - own.size(), 1);
  x = retyped(x, own);
  return own == graph.resolve(shape) ? x : emit(Broadcast{}, {x}, x.dtype(), shape);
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
  if (const std::optional<Value> part = slice_of_expansion(x, operation, shape)) return *part;
  return emit(std::move(operation), {retyped(x, own)}, x.dtype(), shape);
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
  check_same_dtype(x, fill);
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
  return emit(Pad{std::move(offsets)}, {retyped(x, own), fill}, x.dtype(), shape);
}

Value concat(std::span<const Value> parts, int axis) {
  if (parts.empty()) throw Error(Kind::InvalidGraph, "there is nothing to concatenate");
  Graph& graph = parts[0].graph();
  axis = checked_axis(graph, axis, shape_of(parts[0]).size());
  Shape shape = common_shape(parts, axis);
  std::vector<Value> operands;
  Dim total = 0;
  for (const Value part : parts) {
    shape[axis] = graph.resolve(part.dim(axis));
    total = total + shape[axis];
    if (shape[axis] == 0) continue;
    // Where only a guard makes the sizes equal, a reshape would fix the layout. A slice does not.
    operands.push_back(graph.resolve(part.shape()) == graph.resolve(shape)
                           ? retyped(part, shape)
                           : emit(Slice{Shape(shape.size(), 0), Shape(shape.size(), 1)}, {part},
                                  part.dtype(), shape));
  }
  if (operands.size() <= 1) return operands.empty() ? parts[0] : operands[0];
  shape[axis] = total;
  return emit(graph, Concat{axis}, operands, parts[0].dtype(), shape);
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

}  // namespace onnxc::inline ir
