// Operators that cut tensors, join them, or add borders.
#include <algorithm>
#include <limits>

#include "frontend/importer/node.h"
#include "frontend/operators/families.h"
#include "frontend/operators/shared/formulas.h"

namespace onnxc::frontend {
namespace {

// A position that may count from the end, brought into [least, most].
Dim clamp_position(Dim given, Dim extent, Dim least, Dim most) {
  // "To the end" is written as a huge number, which an extent that is a product might seem to pass.
  if (given.range().min >= kMaxExtent) return most;
  if (given.range().max <= -kMaxExtent) return min(least, most);
  const Dim position = choose(at_least(given, 0), given, given + extent);
  return min(max(position, least), most);
}

struct Cut {
  Dim start;
  Dim size;
};

Cut cut_forwards(Dim extent, Dim start, Dim end, Dim stride) {
  const Dim first = clamp_position(start, extent, 0, extent);
  return {first, max(ceil_divide(clamp_position(end, extent, 0, extent) - first, stride), 0)};
}

// As in ONNX Runtime, the largest integer means "to the end" in this direction too.
Cut cut_backwards(Dim extent, Dim start, Dim end, Dim stride) {
  const Condition to_the_end = at_least(end, std::numeric_limits<int64_t>::max()) ||
                               equal(end, std::numeric_limits<int32_t>::max());
  const Dim first = clamp_position(start, extent, 0, extent - 1);
  const Dim stop = choose(to_the_end, -1, clamp_position(end, extent, -1, extent - 1));
  return {first, max(ceil_divide(first - stop, stride), 0)};
}

Cut cut_of(Dim extent, Dim start, Dim end, Dim step) {
  const Condition forwards = at_least(step, 0);
  if (forwards.proved()) return cut_forwards(extent, start, end, step);
  if (forwards.disproved()) return cut_backwards(extent, start, end, -step);
  const Cut ahead = cut_forwards(extent, start, end, step);
  const Cut back = cut_backwards(extent, start, end, -step);
  return {choose(forwards, ahead.start, back.start), choose(forwards, ahead.size, back.size)};
}

Value slice_of(Node& node) {
  const Value x = node.input(0);
  const bool in_attributes = node.opset() < 10;
  const Shape starts = in_attributes ? to_shape(node.integers("starts")) : node.dims(1);
  const Shape ends = in_attributes ? to_shape(node.integers("ends")) : node.dims(2);
  const Shape steps = node.has_input(4) ? node.dims(4) : Shape(starts.size(), 1);
  const Axes leading = axis_range(0, static_cast<int>(starts.size()));
  const Axes axes = checked_axes(
      node.axis_list("axes", 3, 10).value_or(Integers(leading.begin(), leading.end())), x.rank());
  if (ends.size() != starts.size() || steps.size() != starts.size() || axes.size() != starts.size())
    throw Error(Kind::ShapeMismatch, "'starts', 'ends', 'axes' and 'steps' must have one length");

  Shape firsts(x.rank(), 0);
  Shape strides(x.rank(), 1);
  Shape sizes = x.shape();
  for (size_t i = 0; i < axes.size(); ++i) {
    node.require(!equal(steps[i], 0), Kind::InvalidValue, "the step of a slice must not be zero");
    const Dim step = min(max(steps[i], -kMaxExtent), kMaxExtent);
    const Cut cut = cut_of(node.graph().resolve(x.dim(axes[i])), node.graph().resolve(starts[i]),
                           node.graph().resolve(ends[i]), step);
    firsts[axes[i]] = cut.start;
    strides[axes[i]] = step;
    sizes[axes[i]] = cut.size;
  }
  return slice(x, firsts, strides, sizes);
}

Shape split_sizes(const Node& node, Dim extent) {
  // In ONNX Runtime, an empty list is as good as none.
  if (node.has_input(1) && node.operand(1).shape() != Shape{0})
    return node.dims(1, node.output_count());
  if (node.has("split")) return to_shape(node.integers("split"));
  const int64_t count = node.integer("num_outputs", node.output_count());
  if (count != node.output_count() || count == 0)
    Node::reject("num_outputs", "must be the number of the node's outputs, and not zero");
  if (node.opset() < 18) {
    node.require(divides(count, extent), Kind::ShapeMismatch,
                 "cannot split {} elements into {} equal parts", extent, count);
    return Shape(count, extent / count);
  }
  Shape sizes(count, ceil_divide(extent, count));
  sizes.back() = extent - (sizes.front() * (count - 1));
  return sizes;
}

Values split(Node& node) {
  const Value x = node.input(0);
  const int axis = node.axis("axis", 0, x.rank());
  const Shape sizes = split_sizes(node, x.dim(axis));
  node.require(equal(std::ssize(sizes), node.output_count()), Kind::ShapeMismatch,
               "there are {} sizes for {} outputs", std::ssize(sizes), node.output_count());
  Shape starts = {0};
  for (const Dim size : sizes) {
    node.require(at_least(size, 0), Kind::InvalidValue, "a part cannot have {} elements", size);
    starts.push_back(starts.back() + size);
  }
  node.require(equal(starts.back(), x.dim(axis)), Kind::ShapeMismatch,
               "the parts add up to {} elements, but axis {} of {} has {}", starts.back(), axis, x,
               x.dim(axis));
  Values parts;
  for (size_t i = 0; i < sizes.size(); ++i) parts.push_back(slice(x, axis, starts[i], sizes[i]));
  return parts;
}

Value concatenate(Node& node) {
  Values parts = node.inputs();
  for (const Value part : parts) node.expect_same_dtype(parts[0], part);
  // PyTorch and ONNX Runtime let an empty vector join tensors of any rank.
  if (std::any_of(parts.begin(), parts.end(), [](Value part) { return part.rank() > 1; }))
    std::erase_if(parts, [](Value part) { return part.shape() == Shape{0}; });
  const std::optional<int64_t> if_missing = node.opset() < 4 ? std::optional(1) : std::nullopt;
  return concat(parts, node.axis("axis", if_missing, parts[0].rank()));
}

Value pad_value(const Node& node, Value x) {
  if (node.opset() < 11) return scalar_like(x, node.number("value", 0));
  if (!node.has_input(2) || node.operand(2).shape() == Shape{0}) return zero_like(x);
  node.expect_same_dtype(x, node.operand(2));
  return node.scalar_input(2);
}

// The amounts before each axis, and then those after each.
Shape pad_amounts(const Node& node, int rank) {
  const Axes axes = node.has_input(3) ? checked_axes(node.axis_list(3), rank) : axis_range(0, rank);
  const Shape given = node.opset() >= 11
                          ? node.dims(1, 2 * std::ssize(axes))
                          : to_shape(node.integers(node.opset() == 1 ? "paddings" : "pads"));
  node.require(equal(std::ssize(given), 2 * std::ssize(axes)), Kind::ShapeMismatch,
               "{} axes need twice as many pads, not {}", std::ssize(axes), given);
  Shape amounts(size_t{2} * rank, 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    amounts[axes[i]] = given[i];
    amounts[rank + axes[i]] = given[axes.size() + i];
  }
  return amounts;
}

// Fills the borders of one axis from the tensor itself, after cropping it.
Value extend(const Node& node, std::string_view mode, Value x, int axis, Dim before, Dim after) {
  const Dim extent = x.dim(axis) + min(before, 0) + min(after, 0);
  const Dim total = x.dim(axis) + before + after;
  node.require(at_least(extent, 1) || (equal(extent, 0) && equal(total, 0)), Kind::ShapeMismatch,
               "pads of {} and {} leave nothing to repeat along axis {} of {}", before, after, axis,
               x);
  const Value core = slice(x, axis, max(-before, 0), extent);
  const Value offsets = iota(node.graph(), total) - dim_value(node.graph(), max(before, 0));
  const auto number = [&](Dim dim) { return dim_value(node.graph(), dim); };
  if (mode == "edge") return take(core, minimum(maximum(offsets, 0), number(extent - 1)), axis);
  // A negative remainder counts from the end, as it should.
  if (mode == "wrap") return take(core, binary(BinaryOp::Remainder, offsets, number(extent)), axis);
  const Value period = number(2 * (extent - 1));
  const Value phase = binary(BinaryOp::Remainder, abs(offsets), period);
  return take(core, minimum(phase, period - phase), axis);
}

Value pad_borders(Node& node) {
  Value x = node.input(0);
  const Shape amounts = pad_amounts(node, x.rank());
  const Shape before(amounts.begin(), amounts.begin() + x.rank());
  const Shape after(amounts.begin() + x.rank(), amounts.end());
  const std::string_view mode = node.choice("mode", {"constant", "reflect", "edge", "wrap"});
  if (mode == "constant") return pad(x, pad_value(node, x), before, after);
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (before[axis] != 0 || after[axis] != 0)
      x = extend(node, mode, x, axis, before[axis], after[axis]);
  }
  return x;
}

}  // namespace

constexpr Family kSlicingOperators = {
    {"Concat", 1, 1, kVariadic, concatenate},
    {"Pad", 1, 1, 4, pad_borders},
    {"Slice", 1, 1, 5, slice_of},
    {"Split", 1, 1, 2, split},
};

}  // namespace onnxc::frontend
