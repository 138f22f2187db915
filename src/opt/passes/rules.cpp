#include "opt/passes/rules.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "base/support/checked.h"
#include "ir/evaluator/evaluate.h"
#include "ir/graph.h"

namespace onnxc::opt {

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

bool any_value(Graph& graph, const std::function<bool(Value)>& holds) {
  for (ValueId id = 0; id < graph.size(); ++id)
    if (holds(graph.value(id))) return true;
  return false;
}

std::optional<Tensor> small_constant(Value value) {
  if (!value.is_constant() || !is_small(value.type())) return std::nullopt;
  if (const auto* constant = value.as<Constant>()) return constant->tensor;
  try {
    return fold_within_limit(value.graph(), value.id());
  } catch (const Error&) {
    return std::nullopt;  // It may lie in a branch that never runs.
  }
}

Cone cone_under(Value user, const RewriteContext& context,
                const std::function<bool(Value)>& admits) {
  Cone cone;
  // Newest first, so that a value comes up after all of its users in the cone.
  std::map<ValueId, int, std::greater<>> uses;
  for (const ValueId operand : user.primitive().operands) ++uses[operand];
  while (!uses.empty()) {
    const auto entry = uses.extract(uses.begin());
    const Value value = user.graph().value(entry.key());
    if (context.use_count(value) == entry.mapped() && !value.is_constant() && admits(value)) {
      cone.members.push_back(value);
      for (const ValueId operand : value.primitive().operands) ++uses[operand];
    } else {
      cone.sources.push_back(value);
    }
  }
  return cone;
}

Value make(Value like, Operation operation, const std::vector<Value>& operands,
           const std::optional<Shape>& shape) {
  Graph& graph = like.graph();
  const std::vector<int32_t> current = graph.origins();
  std::vector<int32_t> origins = like.primitive().origins;
  add_origins(origins, current);
  graph.set_origins(std::move(origins));
  const Value value =
      add_inferred(std::move(operation), operands, {like.dtype(), shape.value_or(like.shape())});
  graph.set_origins(current);
  return value;
}

Value remake(Value like, const std::vector<Value>& operands, const std::optional<Shape>& shape) {
  return make(like, like.primitive().operation, operands, shape);
}

Value make_number(Value like, double number) {
  return constant(like.graph(), Tensor::of_floats(like.dtype(), Extents(like.rank(), 1), {number}));
}

Value under_views(Value value, std::vector<Value>* chain) {
  constexpr int kMaxViews = 8;  // Keeps a round linear.
  for (int i = 0; i < kMaxViews && is_view(value.op()); ++i, value = value.operand(0))
    if (chain != nullptr) chain->push_back(value);
  return value;
}

Value replay(const std::vector<Value>& chain, Value x) {
  for (auto step = chain.rbegin(); step != chain.rend(); ++step) {
    std::vector<Value> operands = step->operands();
    operands[0] = x;
    x = is_elementwise(step->op()) ? remake(*step, operands, x.shape())
                                   : make(x, step->primitive().operation, operands, step->shape());
  }
  return x;
}

bool adds_leading_axes(Value view) {
  if (view.op() != Op::Reshape) return false;
  Shape shape = view.operand(0).shape();
  shape.insert(shape.begin(), std::max(view.rank() - view.operand(0).rank(), 0), 1);
  return shape == view.shape();
}

std::optional<Value> follow(Value parameter, Value user) {
  if (has_one_element(parameter)) return reshaped(parameter, Shape(user.rank(), 1));
  if (const auto* transpose = user.as<Transpose>()) return make(parameter, *transpose, {parameter});
  if (user.op() == Op::WindowReduce && axes_where(parameter.shape(), false).back() < 2)
    return parameter;
  if (!adds_leading_axes(user)) return std::nullopt;
  Shape shape = parameter.shape();
  shape.insert(shape.begin(), user.rank() - parameter.rank(), 1);
  return reshaped(parameter, shape);
}

bool has_compute_type(Graph& graph, ComputeType compute) {
  return any_value(graph,
                   [=](Value x) { return compute_type(x.primitive().operation) == compute; });
}

Axes summed_axes(Value contraction) {
  return contraction.op() == Op::MatMul ? Axes{contraction.rank() - 2} : axes_from(1, contraction);
}

Operation with_compute_type(Value contraction, ComputeType compute) {
  const auto* convolution = contraction.as<Convolution>();
  if (convolution == nullptr) return MatMul{compute};
  return Convolution{convolution->window, convolution->groups, compute};
}

Value along_result(Value x, Value contraction) {
  Shape shape = x.shape();
  if (contraction.op() == Op::Convolution) std::swap(shape[0], shape[1]);
  return reshaped(x, shape);
}

Axes axes_from(int first, Value x) {
  Axes axes(x.rank() - first);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Axes axes_where(const Shape& shape, bool units) {
  Axes axes;
  for (int axis = 0; axis < std::ssize(shape); ++axis)
    if ((shape[axis] == 1) == units) axes.push_back(axis);
  return axes;
}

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

std::optional<Shape> operand_shape_for(const Shape& operand, const Shape& from, const Shape& to) {
  if (operand == from) return to;
  const auto leading =
      std::mismatch(from.begin(), from.end(), to.begin(), to.end()).first - from.begin();
  const auto trailing =
      std::mismatch(from.rbegin(), from.rend() - leading, to.rbegin(), to.rend() - leading).first -
      from.rbegin();
  if (!std::all_of(operand.begin() + leading, operand.end() - trailing,
                   [](Dim d) { return d == 1; }))
    return std::nullopt;
  Shape shape(to.size(), 1);
  std::copy_n(operand.begin(), leading, shape.begin());
  std::copy_n(operand.rbegin(), trailing, shape.rbegin());
  return shape;
}

bool stretches_only_plain_ones(Value value) {
  if (value.op() != Op::Broadcast) return false;
  for (int axis = 0; axis < value.rank(); ++axis) {
    const Dim from = value.operand(0).dim(axis);
    if (from != 1 && from != value.dim(axis)) return false;
  }
  return true;
}

Value reshaped(Value x, const Shape& shape) {
  return x.shape() == shape ? x : add_inferred(Reshape{}, {x}, {.shape = shape});
}

Value stretched(Value x, const Shape& shape) {
  return x.shape() == shape ? x : add_inferred(Broadcast{}, {x}, {.shape = shape});
}

}  // namespace onnxc::opt
