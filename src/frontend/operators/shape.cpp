// Operators that give the same elements another shape or order, or repeat them, and those that
// make tensors from attributes, sizes and shapes.
#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/support/checked.h"
#include "frontend/importer/node.h"
#include "frontend/operators/families.h"
#include "frontend/operators/shared/formulas.h"
#include "frontend/operators/shared/lookup.h"

namespace onnxc::frontend {
namespace {

Value identity(Node& node) { return node.operand(0); }

// Whether `old` is 0 wherever `given` is: 12*n is 0 only where n is, and n only where n*m is.
bool copies_only_zero(Dim given, Dim old) {
  return !given.is_constant() &&
         ((old / given) * given == old || (old.range().min >= 0 && at_least(given, old).proved()));
}

// In a Reshape, a 0 stands for the input's dimension on the same axis.
Dim copy_if_zero(const Node& node, Value x, Dim given, int axis) {
  if (axis >= x.rank()) {
    node.require(!equal(given, 0) || equal(product(x.shape()), 0), Kind::ShapeMismatch,
                 "a 0 in the new shape copies dimension {}, which {} does not have", axis, x);
    return given;
  }
  const Dim old = node.graph().resolve(x.dim(axis));
  if (given == old || copies_only_zero(given, old)) return given;
  if (!node.may_refuse_copy(x, axis, given)) return choose(equal(given, 0), old, given);
  node.require(at_least(given, 1) || equal(old, 0), Kind::ShapeMismatch,
               "dimension {} of the new shape comes to 0, which would copy the {} of {}", axis, old,
               x);
  return given;
}

Dim product_of_positive(const Shape& shape) {
  Dim result = 1;
  for (const Dim dim : shape) result = result * max(dim, 1);
  return result;
}

Value reshape_to(Node& node) {
  const Value x = node.input(0);
  Shape given = node.opset() < 5 ? to_shape(node.integers("shape")) : node.dims(1);
  for (Dim& dim : given) dim = node.graph().resolve(dim);
  const bool has_constant_gap = std::find(given.begin(), given.end(), Dim(-1)) != given.end();
  Shape shape;
  Dim gaps = 0;
  for (int axis = 0; axis < std::ssize(given); ++axis) {
    Dim dim = node.flag("allowzero") ? given[axis] : copy_if_zero(node, x, given[axis], axis);
    node.require(at_least(dim, -1), Kind::InvalidValue, "{} is no valid shape", given);
    gaps = gaps + choose(at_least(dim, 0), 0, 1);
    if (has_constant_gap && !dim.is_constant()) dim = max(dim, 0);
    shape.push_back(dim);
  }
  node.require(at_most(gaps, 1), Kind::InvalidValue, "the shape {} has more than one -1", given);

  const Dim count = node.graph().resolve(product(x.shape()));
  Dim known = 1;
  for (const Dim dim : shape) known = known * choose(at_least(dim, 0), dim, 1);
  Dim gap = count / known;
  // Beside a 0, any size would do. ONNX Runtime takes the one that fits the sizes that are not 0.
  if (node.flag("allowzero") && (count == 0 || known == 0 || gap * known != count))
    gap = choose(at_least(known, 1), gap,
                 product_of_positive(x.shape()) / product_of_positive(shape));
  for (Dim& dim : shape) dim = choose(at_least(dim, 0), dim, gap);
  node.require(equal(product(shape), count), Kind::ShapeMismatch,
               "cannot reshape {}, which has {} elements, to {}", x, count, given);
  return reshape(x, shape);
}

Value flatten(Node& node) {
  const Value x = node.input(0);
  const std::span<const Dim> dims = x.shape();
  const int axis = node.boundary("axis", 1, x.rank());
  return reshape(x, {product(dims.first(axis)), product(dims.subspan(axis))});
}

Value squeeze_axes(Node& node) {
  const Value x = node.input(0);
  const Integers given = node.axis_list("axes", 1, 13).value_or(Integers());
  std::set<int> listed;  // One may come twice, as in ONNX Runtime.
  for (const int64_t axis : given) listed.insert(checked_axis(axis, x.rank()));
  if (!listed.empty()) return squeeze(x, {listed.begin(), listed.end()});
  Axes ones;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Condition is_one = equal(node.graph().resolve(x.dim(axis)), 1);
    if (is_one.proved()) {
      ones.push_back(axis);
    } else if (!is_one.disproved()) {
      node.defer("which dimensions are 1 is unknown", Node::Ranks::Unknown);
    }
  }
  return squeeze(x, ones);
}

Value unsqueeze_axes(Node& node) {
  const Value x = node.input(0);
  const std::optional<Integers> axes = node.axis_list("axes", 1, 13);
  if (!axes) throw Error(Kind::InvalidGraph, "Unsqueeze needs 'axes'");
  return unsqueeze(x, checked_axes(*axes, x.rank() + static_cast<int>(axes->size())));
}

Value permute(Node& node) {
  if (node.has("perm")) {
    const Integers& order = node.integers("perm");
    const int rank = static_cast<int>(order.size());
    return transpose(node.input_of_rank(0, rank), checked_axes(order, rank));
  }
  const Value x = node.input(0);
  const Axes order = axis_range(0, x.rank());
  return transpose(x, {order.rbegin(), order.rend()});
}

Value expand(Node& node) {
  const Value x = node.input(0);
  const Shape shapes[] = {x.shape(), node.extents(1)};
  return broadcast_to(x, broadcast_shapes(node.graph(), shapes));
}

// Before opset 6, Tile takes a count and an axis, in the type of its data.
Shape legacy_repeats(const Node& node, int rank) {
  const Dim count = node.dim_of(cast(node.scalar_input(1, kNumbers), DType::I64));
  const Dim axis = node.dim_of(cast(node.scalar_input(2, kNumbers), DType::I64));
  node.require(at_least(axis, -rank) && at_most(axis, rank - 1), Kind::ShapeMismatch,
               "axis {} is out of range for rank {}", axis, rank);
  Shape repeats;
  for (int i = 0; i < rank; ++i)
    repeats.push_back(choose(equal(axis, i) || equal(axis, i - rank), count, 1));
  return repeats;
}

Value tile(Node& node) {
  Value x = node.input(0);
  const Shape repeats = node.opset() < 6 ? legacy_repeats(node, x.rank()) : node.dims(1, x.rank());
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    node.require(at_least(repeats[axis], 0), Kind::InvalidValue, "cannot repeat {} times",
                 repeats[axis]);
    if (repeats[axis] == 1) continue;
    Shape copies = x.shape();
    copies.insert(copies.begin() + axis, repeats[axis]);
    Shape joined = x.shape();
    joined[axis] = joined[axis] * repeats[axis];
    x = reshape(broadcast_to(unsqueeze(x, {axis}), copies), joined);
  }
  return x;
}

Tensor constant_attribute(const Node& node) {
  if (node.has("sparse_value")) return node.tensor("sparse_value");
  if (node.has("value_int"))
    return Tensor::of_integers(DType::I64, {}, {node.integer("value_int")});
  if (node.has("value_float"))
    return Tensor::of_floats(DType::F32, {}, {node.number("value_float")});
  if (node.has("value_string"))
    return Tensor::of_strings({}, {std::string(node.text("value_string"))});
  if (node.has("value_ints")) return integer_list(node, "value_ints");
  if (node.has("value_floats")) return float_list(node, "value_floats");
  if (node.has("value_strings")) return string_list(node, "value_strings");
  return node.tensor("value");
}

Value constant_node(Node& node) { return constant(node.graph(), constant_attribute(node)); }

Value constant_of_shape(Node& node) {
  const Tensor fill = node.has("value") ? node.tensor("value") : Tensor::zeros(DType::F32, {});
  if (fill.size() != 1)
    Node::reject("value", fmt::format("must have a single element, but is {}", describe(fill)));
  return full(constant(node.graph(), fill.reshaped({})), node.extents(0));
}

// The ends may be further apart than a dimension can say.
int64_t count_steps(int64_t start, int64_t limit, int64_t step) {
  if (step > 0 ? limit <= start : limit >= start) return 0;
  const auto distance = [](int64_t a, int64_t b) {
    return static_cast<uint64_t>(std::max(a, b)) - static_cast<uint64_t>(std::min(a, b));
  };
  const uint64_t further = (distance(start, limit) - 1) / distance(step, 0);
  return static_cast<int64_t>(std::min<uint64_t>(further, kMaxExtent)) + 1;
}

Dim range_length(const Node& node, Value start, Value limit, Value step) {
  constexpr std::string_view kZeroStep = "the step of a range must not be zero";
  if (is_integer(start.dtype())) {
    const Dim stride = node.dim_of(step);
    node.require(!equal(stride, 0), Kind::InvalidValue, kZeroStep);
    const Dim first = node.dim_of(start);
    const Dim end = node.dim_of(limit);
    if (!first.is_constant() || !end.is_constant()) return max(ceil_divide(end - first, stride), 0);
    if (stride.is_constant())
      return count_steps(first.constant(), end.constant(), stride.constant());
    const int64_t distance = checked_add(end.constant(), checked_multiply(first.constant(), -1));
    return max(ceil_divide(Dim(distance), stride), 0);
  }
  node.require(equal(node.dim_of(is_equal(step, scalar_like(step, 0))), 0), Kind::InvalidValue,
               kZeroStep);
  const Value steps = cast(limit - start, DType::F64) / cast(step, DType::F64);
  return max(node.dim_of(cast(unary(UnaryOp::Ceil, steps), DType::I64)), 0);
}

Value range(Node& node) {
  const Value first = node.scalar_input(0, kNumbers);
  node.expect_same_dtype(first, node.operand(1));
  node.expect_same_dtype(first, node.operand(2));
  const Value start = widen(first);
  const Value step = widen(node.scalar_input(2));
  const Dim length = range_length(node, start, widen(node.scalar_input(1)), step);
  Value values = cast(iota(node.graph(), length), start.dtype());
  if (uniform_number(step) != 1) values = values * step;
  if (uniform_number(start) != 0) values = values + start;
  return cast(values, first.dtype());
}

Value shape_of(Node& node) {
  const Shape& shape = node.input(0).shape();
  const int64_t rank = std::ssize(shape);
  const auto place = [&](std::string_view name, int64_t if_missing) {
    const int64_t given = node.integer(name, if_missing);
    return std::clamp<int64_t>(given < 0 ? given + rank : given, 0, rank);
  };
  const int64_t start = place("start", 0);
  const int64_t end = std::max(start, place("end", rank));
  return dims_value(node.graph(), {shape.begin() + start, shape.begin() + end});
}

Value size_of(Node& node) { return dim_value(node.graph(), product(node.input(0).shape())); }

}  // namespace

constexpr Family kShapeOperators = {
    {"Constant", 1, 0, 0, constant_node},
    {"ConstantOfShape", 9, 1, 1, constant_of_shape},
    {"Expand", 8, 2, 2, expand},
    {"Flatten", 1, 1, 1, flatten},
    {"Identity", 1, 1, 1, identity},
    {"Range", 11, 3, 3, range},
    {"Reshape", 1, 1, 2, reshape_to},
    {"Shape", 1, 1, 1, shape_of},
    {"Size", 1, 1, 1, size_of},
    {"Squeeze", 1, 1, 2, squeeze_axes},
    {"Tile", 1, 2, 3, tile},
    {"Transpose", 1, 1, 1, permute},
    {"Unsqueeze", 1, 1, 2, unsqueeze_axes},
};

}  // namespace onnxc::frontend
