#include "passes/patterns.h"

#include <algorithm>
#include <utility>

#include "eval/evaluate.h"
#include "support/checked.h"

namespace onnxc {
namespace {

// Keeps a long chain of merges from taking quadratic time.
constexpr size_t kMaxOrigins = 8;

}  // namespace

bool is_binary(Value value, BinaryOp op) {
  const auto* binary = value.as<Binary>();
  return binary != nullptr && binary->op == op;
}

bool has_one_element(Value value) {
  return std::all_of(value.shape().begin(), value.shape().end(), [](Dim dim) { return dim == 1; });
}

bool is_small(const Type& type) {
  if (!type.is_static()) return false;
  int64_t count = 1;
  for (const Dim dim : type.shape)
    count = saturating_multiply(count, std::max<int64_t>(dim.constant(), 1));
  return count <= kMaxSmallElements;
}

std::optional<Tensor> small_constant(Value value, const RewriteContext& context) {
  if (!context.is_constant(value) || !is_small(value.type())) return std::nullopt;
  if (const auto* constant = value.as<Constant>()) return constant->tensor;
  try {
    return evaluate_constant(value.graph(), value.id());
  } catch (const Error&) {
    return std::nullopt;  // It may lie in a branch that never runs.
  }
}

Value make(Value like, Operation operation, const std::vector<Value>& operands, Shape shape) {
  Graph& graph = like.graph();
  const std::vector<int32_t> current = graph.origins();
  std::vector<int32_t> origins = like.primitive().origins;
  for (const int32_t origin : current) {
    const bool is_new = std::find(origins.begin(), origins.end(), origin) == origins.end();
    if (is_new && origins.size() < kMaxOrigins) origins.push_back(origin);
  }
  graph.set_origins(std::move(origins));
  const Value value = graph.add(std::move(operation), operands, {like.dtype(), std::move(shape)});
  graph.set_origins(current);
  return value;
}

Value remake(Value like, const std::vector<Value>& operands, Shape shape) {
  return make(like, like.primitive().operation, operands, std::move(shape));
}

Value make_constant(Graph& graph, Tensor tensor) {
  Type type = {tensor.dtype(), to_shape(tensor.extents())};
  return graph.add(Constant{std::move(tensor)}, {}, std::move(type));
}

Value make_number(Value like, double number) {
  return make_constant(like.graph(),
                       Tensor::of_floats(like.dtype(), Extents(like.rank(), 1), {number}));
}

Value make_binary(BinaryOp op, Value a, Value b) {
  const std::vector<Value> operands = {a, b};
  return a.graph().add(Binary{op}, operands, {a.dtype(), spanned_shape(operands)});
}

Shape spanned_shape(const std::vector<Value>& operands) {
  Shape shape = operands.front().shape();
  for (const Value operand : operands) {
    for (int axis = 0; axis < operand.rank(); ++axis)
      if (shape[axis] == 1) shape[axis] = operand.dim(axis);
  }
  return shape;
}

Value reshaped(Value x, const Shape& shape) {
  return x.shape() == shape ? x : x.graph().add(Reshape{}, {&x, 1}, {x.dtype(), shape});
}

Value stretched(Value x, const Shape& shape) {
  return x.shape() == shape ? x : x.graph().add(Broadcast{}, {&x, 1}, {x.dtype(), shape});
}

}  // namespace onnxc
