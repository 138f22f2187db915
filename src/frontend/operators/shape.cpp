// Operators that give the same elements another shape or order, or repeat them.
#include <algorithm>
#include <set>

#include "frontend/importer/node.h"
#include "frontend/operators/families.h"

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

constexpr Operator kOperators[] = {
    {"Expand", 8, 2, 2, expand},        {"Flatten", 1, 1, 1, flatten},
    {"Identity", 1, 1, 1, identity},    {"Reshape", 1, 1, 2, reshape_to},
    {"Squeeze", 1, 1, 2, squeeze_axes}, {"Tile", 1, 2, 3, tile},
    {"Transpose", 1, 1, 1, permute},    {"Unsqueeze", 1, 1, 2, unsqueeze_axes},
};

}  // namespace

std::span<const Operator> shape_operators() { return kOperators; }

}  // namespace onnxc::frontend
