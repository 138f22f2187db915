// Views that do nothing vanish, and chains of them merge.
#include <algorithm>

#include "passes/patterns.h"
#include "passes/rules.h"

namespace onnxc::rules {
namespace {

bool is_whole_slice(const Slice& slice, const Shape& shape) {
  for (size_t axis = 0; axis < shape.size(); ++axis)
    if (slice.starts[axis] != 0 || (slice.steps[axis] != 1 && shape[axis] != 1)) return false;
  return true;
}

bool keeps_elements_in_place(Value value) {
  if (const auto* slice = value.as<Slice>()) return is_whole_slice(*slice, value.shape());
  if (const auto* transpose = value.as<Transpose>())
    return std::is_sorted(transpose->order.begin(), transpose->order.end());
  const Op op = value.op();
  return op == Op::Reshape || op == Op::Broadcast || op == Op::Pad || op == Op::Reduce ||
         (op == Op::Concat && value.operand_count() == 1);
}

Transpose compose(const Transpose& inner, const Transpose& outer) {
  Transpose both;
  for (const int axis : outer.order) both.order.push_back(inner.order[axis]);
  return both;
}

Slice compose(const Slice& inner, const Slice& outer) {
  Slice both;
  for (size_t axis = 0; axis < inner.starts.size(); ++axis) {
    both.starts.push_back(inner.starts[axis] + (outer.starts[axis] * inner.steps[axis]));
    both.steps.push_back(inner.steps[axis] * outer.steps[axis]);
  }
  return both;
}

// The axes whose size is, or with `units` false is not, a plain 1.
Axes axes_where(const Shape& shape, bool units) {
  Axes axes;
  for (int axis = 0; axis < std::ssize(shape); ++axis)
    if ((shape[axis] == 1) == units) axes.push_back(axis);
  return axes;
}

// For each axis of `merged`, the axes of `shape` that it is made of. Size-1 axes take no part.
std::optional<std::vector<Axes>> merged_axes(const Shape& shape, const Shape& merged) {
  const Axes parts = axes_where(shape, false);
  auto next = parts.begin();
  std::vector<Axes> groups;
  for (const Dim wanted : merged) {
    Axes& group = groups.emplace_back();
    for (Dim size = 1; size != wanted; size = size * shape[group.back()]) {
      if (next == parts.end()) return std::nullopt;
      group.push_back(*next++);
    }
  }
  if (next != parts.end()) return std::nullopt;
  return groups;
}

// Puts the size-1 axes of `from` where `to` has its own, as far as they go, and `moved` between.
std::optional<Axes> order_between(const Shape& from, const Axes& moved, const Shape& to) {
  const Axes units = axes_where(from, true);
  auto next_unit = units.begin();
  auto next_moved = moved.begin();
  Axes order;
  for (const Dim dim : to) {
    if (dim == 1) {
      if (next_unit != units.end()) order.push_back(*next_unit++);
    } else if (next_moved != moved.end() && from[*next_moved] == dim) {
      order.push_back(*next_moved++);
    } else {
      return std::nullopt;
    }
  }
  if (next_moved != moved.end()) return std::nullopt;
  order.insert(order.end(), next_unit, units.end());
  return order;
}

// Positions start, start + step, ... along one axis.
struct Progression {
  Dim start;
  Dim step = 1;
};

std::optional<Progression> progression_in(const std::vector<int64_t>& indices, Dim extent) {
  if (indices.empty()) return std::nullopt;
  std::vector<Dim> positions;
  for (const int64_t index : indices) {
    const Dim position = index < 0 ? extent + index : Dim(index);
    if (!at_least(position, 0).proved() || !at_most(position, extent - 1).proved())
      return std::nullopt;
    positions.push_back(position);
  }
  const Dim step = positions.size() > 1 ? positions[1] - positions[0] : 1;
  if (!step.is_constant() || step == 0) return std::nullopt;
  for (size_t i = 1; i < positions.size(); ++i)
    if (positions[i] - positions[i - 1] != step) return std::nullopt;
  return Progression{positions[0], step};
}

// Only where every index is proved to be in range: one that is not must still fail the run.
std::optional<Progression> as_progression(Value indices, Dim extent,
                                          const RewriteContext& context) {
  const Value source = indices.op() == Op::Reshape ? indices.operand(0) : indices;
  if (source.op() == Op::Iota)
    return at_most(source.dim(0), extent).proved() ? std::optional(Progression{}) : std::nullopt;
  const std::optional<Tensor> tensor = small_constant(indices, context);
  return tensor ? progression_in(tensor->to_integers(), extent) : std::nullopt;
}

}  // namespace

std::optional<Value> drop_identity(Value value, const RewriteContext&) {
  if (!keeps_elements_in_place(value) || value.operand(0).type() != value.type())
    return std::nullopt;
  return value.operand(0);
}

// Two views of one kind in a row are one.
std::optional<Value> merge_views(Value value, const RewriteContext&) {
  if (value.operand_count() != 1 || value.operand(0).op() != value.op()) return std::nullopt;
  const Value inner = value.operand(0);
  const auto merged = [&](Operation operation) {
    return make(inner, std::move(operation), inner.operands(), value.shape());
  };
  if (const auto* outer = value.as<Transpose>())
    return merged(compose(*inner.as<Transpose>(), *outer));
  if (const auto* outer = value.as<Slice>()) return merged(compose(*inner.as<Slice>(), *outer));
  if (value.op() == Op::Reshape || value.op() == Op::Broadcast)
    return merged(value.primitive().operation);
  return std::nullopt;
}

// Moving only axes of size 1 moves no element.
std::optional<Value> transpose_to_reshape(Value value, const RewriteContext&) {
  const auto* transpose = value.as<Transpose>();
  if (transpose == nullptr) return std::nullopt;
  Axes order = transpose->order;
  std::erase_if(order, [&](int axis) { return value.operand(0).dim(axis) == 1; });
  if (!std::is_sorted(order.begin(), order.end())) return std::nullopt;
  return reshaped(value.operand(0), value.shape());
}

// Axes need not be merged only to be moved together and split again.
//
//   [n,h,s,d] -reshape-> [n*h,s,d] -transpose-> [n*h,d,s] -reshape-> [n,h,d,s]   is one transpose
std::optional<Value> transpose_without_merging_axes(Value value, const RewriteContext& context) {
  if (value.op() != Op::Reshape) return std::nullopt;
  const Value middle = value.operand(0);
  const auto* transpose = middle.as<Transpose>();
  if (transpose == nullptr || middle.operand(0).op() != Op::Reshape ||
      !context.is_only_user(value, middle))
    return std::nullopt;
  const Value x = middle.operand(0).operand(0);
  const auto groups = merged_axes(x.shape(), middle.operand(0).shape());
  if (!groups) return std::nullopt;
  Axes moved;
  for (const int axis : transpose->order)
    moved.insert(moved.end(), (*groups)[axis].begin(), (*groups)[axis].end());
  const std::optional<Axes> order = order_between(x.shape(), moved, value.shape());
  if (!order) return std::nullopt;
  Shape shape;
  for (const int axis : *order) shape.push_back(x.dim(axis));
  return reshaped(make(middle, Transpose{*order}, {x}, shape), value.shape());
}

// A gather at evenly spaced positions along one axis is a slice.
std::optional<Value> gather_to_slice(Value value, const RewriteContext& context) {
  const auto* gather = value.as<Gather>();
  if (gather == nullptr || value.operand_count() != 2) return std::nullopt;
  const Value data = value.operand(0);
  const Value indices = value.operand(1);
  const Axes varying = axes_where(indices.shape(), false);
  if (varying.size() > 1) return std::nullopt;

  // The result must lay the data's axes out in their order, and have no others.
  Axes walked;
  Shape sizes;
  for (const int follows : gather->follows) {
    const bool is_fixed = follows == kIndexed && varying.empty();
    const int axis = follows == kIndexed && !is_fixed ? varying.front() : follows;
    sizes.push_back(is_fixed ? 1 : value.dim(axis));
    if (sizes.back() != 1) walked.push_back(axis);
  }
  if (walked != axes_where(value.shape(), false)) return std::nullopt;

  const auto& follows = gather->follows;
  const auto indexed =
      static_cast<int>(std::find(follows.begin(), follows.end(), kIndexed) - follows.begin());
  const std::optional<Progression> positions = as_progression(indices, data.dim(indexed), context);
  if (!positions) return std::nullopt;
  Slice slice = {Shape(data.rank(), 0), Shape(data.rank(), 1)};
  slice.starts[indexed] = positions->start;
  slice.steps[indexed] = positions->step;
  return reshaped(make(value, std::move(slice), {data}, sizes), value.shape());
}

}  // namespace onnxc::rules
