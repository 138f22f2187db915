// Operators that choose elements by their values.
#include "frontend/operators/families.h"
#include "frontend/operators/shared/formulas.h"
#include "ir/library/library.h"

namespace onnxc::frontend {
namespace {

// The results are always sorted, which `sorted` = 0 allows too.
Values top_k(Node& node) {
  const Value x = node.input(0, kNumbers);
  const int axis = node.axis("axis", -1, x.rank());
  const Dim k =
      node.opset() < 10 ? Dim(node.integer("k")) : node.dim_of(node.scalar_input(1, kIndices));
  node.require(at_least(k, 0) && at_most(k, x.dim(axis)), Kind::InvalidValue,
               "k is {}, but axis {} of {} has {} elements", k, axis, x, x.dim(axis));
  const int last = x.rank() - 1;
  const Values operands = {move_axis(widen(x), axis, last), size_operand(node.graph(), k)};
  const Value found = call_kernel(node.graph(), "top_k", operands,
                                  {attribute("largest", node.flag("largest", true))})[0];
  const Value indices = move_axis(found, last, axis);
  Axes follows = axis_range(0, x.rank());
  follows[axis] = kIndexed;
  return {gather(x, follows, {&indices, 1}, indices.shape()), indices};
}

// An operand, and the axis to choose along. Without the attribute, the operand is flattened.
std::pair<Value, int> choices_of(const Node& node) {
  const Value x = node.input(0);
  if (!node.has("axis")) return {flatten_all(x), 0};
  return {x, node.axis("axis", {}, x.rank())};
}

// As in ONNX Runtime, what a condition has beyond the length of the axis is ignored.
Value compress(Node& node) {
  const auto [x, axis] = choices_of(node);
  const Value condition = node.input_of_rank(1, 1, kBools);
  const Value used = slice(condition, 0, 0, min(condition.dim(0), x.dim(axis)));
  return take(x, flatten_all(call_kernel(node.graph(), "nonzero", {&used, 1})[0]), axis);
}

Values unique(Node& node) {
  const auto [x, axis] = choices_of(node);
  const Value items = move_axis(x, axis, 0);
  const Value rows = reshape(items, {items.dim(0), product(std::span(items.shape()).subspan(1))});
  const Values found = call_kernel(node.graph(), "unique_rows", {&rows, 1},
                                   {attribute("sorted", node.flag("sorted", true))});
  const Value firsts = flatten_all(slice(found[0], 0, 0, 1));
  const Value counts = flatten_all(slice(found[0], 0, 1, 1));
  return {take(x, firsts, axis), firsts, found[1], counts};
}

Value one_hot(Node& node) {
  const Value given = cast(node.input(0, kNumbers), DType::I64);
  const Dim depth = node.dim_of(node.scalar_input(1, kNumbers));
  node.require(at_least(depth, 1), Kind::InvalidValue, "the depth must be positive, but is {}",
               depth);
  const Value values = node.input_of_rank(2, 1);
  node.require(equal(values.dim(0), 2), Kind::ShapeMismatch,
               "the values must be two, for off and on, but are {}", values);
  const int axis = node.axis("axis", -1, given.rank() + 1);
  const Value hot = unsqueeze(select(given < 0, given + dim_like(given, depth), given), {axis});
  const Value classes = along_axis(iota(node.graph(), depth), axis, hot.rank());
  return select(is_equal(classes, hot), slice(values, 0, 1, 1), slice(values, 0, 0, 1));
}

constexpr Operator kOperators[] = {
    {"Compress", 9, 2, 2, compress},
    {"OneHot", 9, 3, 3, one_hot},
    {"TopK", 1, 1, 2, top_k},
    {"Unique", 11, 1, 1, unique},
};

}  // namespace

std::span<const Operator> selection_operators() { return kOperators; }

}  // namespace onnxc::frontend
