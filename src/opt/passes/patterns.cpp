#include "opt/passes/patterns.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/support/checked.h"
#include "ir/evaluator/evaluate.h"
#include "ir/graph.h"

namespace onnxc::opt {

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
    return fold_within_limit(value.graph(), value.id());
  } catch (const Error&) {
    return std::nullopt;  // It may lie in a branch that never runs.
  }
}

Value make(Value like, Operation operation, const std::vector<Value>& operands, Shape shape) {
  Graph& graph = like.graph();
  const std::vector<int32_t> current = graph.origins();
  std::vector<int32_t> origins = like.primitive().origins;
  add_origins(origins, current);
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

Value make_cast(Value x, DType dtype) { return x.graph().add(Cast{}, {&x, 1}, {dtype, x.shape()}); }

Value replay(const std::vector<Value>& chain, Value x) {
  for (auto step = chain.rbegin(); step != chain.rend(); ++step) {
    std::vector<Value> operands = step->operands();
    operands[0] = x;
    x = is_elementwise(step->op()) ? remake(*step, operands, x.shape())
                                   : make(x, step->primitive().operation, operands, step->shape());
  }
  return x;
}

bool is_contraction(Value value) {
  return value.op() == Op::MatMul || value.op() == Op::Convolution;
}

Axes summed_axes(Value contraction) {
  if (contraction.op() == Op::MatMul) return {contraction.rank() - 2};
  Axes axes(contraction.rank() - 1);
  std::iota(axes.begin(), axes.end(), 1);
  return axes;
}

bool has_whole_words(Value contraction) {
  const auto* convolution = contraction.as<Convolution>();
  return convolution == nullptr || convolution->groups == 1 ||
         contraction.operand(1).dim(1) % 4 == 0;
}

Value along_result(Value x, Value contraction) {
  Shape shape = x.shape();
  if (contraction.op() == Op::Convolution) std::swap(shape[0], shape[1]);
  return reshaped(x, shape);
}

Axes axes_where(const Shape& shape, bool units) {
  Axes axes;
  for (int axis = 0; axis < std::ssize(shape); ++axis)
    if ((shape[axis] == 1) == units) axes.push_back(axis);
  return axes;
}

bool stretches_only_plain_ones(Value value) {
  if (value.op() != Op::Broadcast) return false;
  for (int axis = 0; axis < value.rank(); ++axis) {
    const Dim from = value.operand(0).dim(axis);
    if (from != 1 && from != value.dim(axis)) return false;
  }
  return true;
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

}  // namespace onnxc::opt
