// Tensors that come from attributes, sizes and shapes.
#include <fmt/core.h>

#include <algorithm>

#include "base/support/checked.h"
#include "frontend/operators/families.h"
#include "frontend/operators/shared/formulas.h"

namespace onnxc::frontend {
namespace {

Tensor constant_attribute(const Node& node) {
  if (node.has("sparse_value")) return node.tensor("sparse_value");
  if (node.has("value_int"))
    return Tensor::of_integers(DType::I64, {}, {node.integer("value_int")});
  if (node.has("value_float"))
    return Tensor::of_floats(DType::F32, {}, {node.number("value_float")});
  if (node.has("value_string"))
    return Tensor::of_strings({}, {std::string(node.text("value_string"))});
  if (node.has("value_ints")) {
    const Integers& values = node.integers("value_ints");
    return Tensor::of_integers(DType::I64, {std::ssize(values)}, values);
  }
  if (node.has("value_floats")) {
    const std::vector<float>& values = node.numbers("value_floats");
    return Tensor::of_floats(DType::F32, {std::ssize(values)}, {values.begin(), values.end()});
  }
  if (node.has("value_strings")) {
    const std::vector<std::string>& values = node.texts("value_strings");
    return Tensor::of_strings({std::ssize(values)}, values);
  }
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

constexpr Operator kOperators[] = {
    {"Constant", 1, 0, 0, constant_node}, {"ConstantOfShape", 9, 1, 1, constant_of_shape},
    {"Range", 11, 3, 3, range},           {"Shape", 1, 1, 1, shape_of},
    {"Size", 1, 1, 1, size_of},
};

}  // namespace

std::span<const Operator> source_operators() { return kOperators; }

}  // namespace onnxc::frontend
