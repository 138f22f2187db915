// Views that do nothing vanish, and chains of them merge.
#include <algorithm>

#include "opt/passes/rules.h"
#include "opt/passes/simplify.h"

namespace onnxc::opt::rules {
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
  Value x;
  Value middle;
  const auto moves = m::capture(middle, m::op(Op::Transpose, m::op(Op::Reshape, m::capture(x))));
  if (!matches(value, m::op(Op::Reshape, moves)) || !context.is_only_user(value, middle))
    return std::nullopt;
  const auto groups = merged_axes(x.shape(), middle.operand(0).shape());
  if (!groups) return std::nullopt;
  Axes moved;
  for (const int axis : middle.as<Transpose>()->order)
    moved.insert(moved.end(), (*groups)[axis].begin(), (*groups)[axis].end());
  const std::optional<Axes> order = order_between(x.shape(), moved, value.shape());
  if (!order) return std::nullopt;
  return reshaped(make(middle, Transpose{*order}, {x}), value.shape());
}

// A slice that lies within one part of a concatenation is a slice of that part.
std::optional<Value> slice_one_part(Value value, const RewriteContext&) {
  constexpr int kMaxParts = 64;  // Keeps a round linear.
  const auto* slice = value.as<Slice>();
  const auto* concat = slice != nullptr ? value.operand(0).as<Concat>() : nullptr;
  if (concat == nullptr || value.operand(0).operand_count() > kMaxParts ||
      slice->steps[concat->axis] != 1)
    return std::nullopt;
  Slice within = *slice;
  Dim& start = within.starts[concat->axis];
  for (const Value part : value.operand(0).operands()) {
    if (at_least(start, 0).proved() &&
        at_most(start + value.dim(concat->axis), part.dim(concat->axis)).proved())
      return make(value, std::move(within), {part});
    start = start - part.dim(concat->axis);
  }
  return std::nullopt;
}

}  // namespace onnxc::opt::rules
