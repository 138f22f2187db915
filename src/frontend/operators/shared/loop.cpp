#include "frontend/operators/shared/loop.h"

#include <algorithm>
#include <utility>

#include "frontend/operators/shared/formulas.h"

namespace onnxc::frontend {
namespace {

// Only the pattern of `earlier` counts: its symbols belong to an attempt that was given up.
Type widened_like(Type type, const Type& earlier) {
  if (type.containers != earlier.containers || earlier.bottom) return type;
  if (type.bottom) return covering_type(type, earlier, /*first_inner_symbol=*/0);
  if (!earlier.ranked) {
    type.ranked = false;
    type.shape.clear();
  }
  if (type.shape.size() != earlier.shape.size()) return type;
  for (size_t axis = 0; axis < type.shape.size(); ++axis) {
    if (earlier.shape[axis] == kUnknownExtent) type.shape[axis] = kUnknownExtent;
  }
  return type;
}

std::vector<Type> first_types(const Node& node, const Values& carried) {
  const std::vector<Type>& earlier = node.remembered_types();
  std::vector<Type> types;
  for (size_t i = 0; i < carried.size(); ++i) {
    Type type = carried[i].type();
    type.shape = node.graph().resolve(type.shape);
    types.push_back(earlier.empty() ? type : widened_like(type, earlier[i]));
  }
  return types;
}

// The region's guard stops a run before these count.
Values results_of_failed_body(const LoopPlan& plan, const Values& carried) {
  Graph& graph = plan.condition.graph();
  Values results = {plan.condition};
  results.insert(results.end(), carried.begin(), carried.end());
  for (const Type& type : plan.stacked_types)
    results.push_back(full(constant(graph, Tensor::zeros(type.dtype, {})), type.shape));
  return results;
}

Values define_body(const LoopPlan& plan, const std::vector<Type>& types) {
  Graph& graph = plan.condition.graph();
  const Value iteration = input(graph, "iteration", Type{DType::I64});
  Values carried;
  for (const Type& type : types) carried.push_back(input(graph, "carried", type));
  try {
    if (std::optional<Values> results = plan.body(iteration, carried)) return *std::move(results);
  } catch (const RegionFails&) {  // NOLINT(bugprone-empty-catch): the same as no results.
  }
  return results_of_failed_body(plan, carried);
}

// With no iterations, a dimension that only the body could tell is the declared one.
Value with_declared_dims(Value stack, const Type& item) {
  if (!stack.type().ranked || stack.rank() != std::ssize(item.shape) + 1) return stack;
  Shape shape = stack.shape();
  for (const Binding& binding : stack.primitive().bindings) {
    if (binding.axis == 0 || item.shape[binding.axis - 1] == 0) continue;
    Dim& dim = shape[binding.axis];
    dim = choose(equal(stack.dim(0), 0), item.shape[binding.axis - 1], dim);
  }
  return reshape(stack, shape);
}

Values close_loop(const LoopPlan& plan, RegionId body) {
  Values results = while_loop(plan.max_iterations, plan.condition, plan.carried, body);
  const std::span<Value> stacks = std::span(results).subspan(plan.carried.size());
  for (size_t i = 0; i < std::min(stacks.size(), plan.stacked_types.size()); ++i)
    stacks[i] = with_declared_dims(stacks[i], plan.stacked_types[i]);
  return results;
}

}  // namespace

Values build_loop(const Node& node, const LoopPlan& plan) {
  Graph& graph = node.graph();
  std::vector<Type> types = first_types(node, plan.carried);
  while (true) {
    const int first_inner_symbol = graph.dims().symbol_count();
    const RegionId body = graph.add_region([&] { return define_body(plan, types); });
    std::vector<Type> wider;
    for (size_t i = 0; i < types.size(); ++i) {
      const Type& next = graph.at(graph.region(body).results[i + 1]).type;
      wider.push_back(covering_type(types[i], next, first_inner_symbol));
    }
    if (wider == types) return close_loop(plan, body);
    types = wider;
    node.remembered_types() = std::move(wider);
  }
}

LoopPlan counted_loop(const Node& node, Dim iterations, Values carried) {
  return {.max_iterations = dim_value(node.graph(), iterations),
          .condition = scalar(node.graph(), DType::Bool, 1),
          .carried = std::move(carried)};
}

Value backwards(Value steps) { return slice(steps, 0, steps.dim(0) - 1, steps.dim(0), -1); }

void require_within_steps(const Node& node, Dim length, Dim most) {
  node.require(at_most(length, most), Kind::InvalidValue,
               "a sequence length of {} is past the end of {} steps", length, most);
}

Dim require_lengths(const Node& node, Value lengths, Dim most) {
  const Axes all = axis_range(0, lengths.rank());
  // The identities of an empty batch must not pass for lengths.
  const Value longest = maximum(reduce_max(lengths, all), 0);
  const Value shortest = reduce_min(lengths, all);
  // One size tells of both faults, since the host waits for each that it reads from a GPU.
  const Dim worst = node.dim_of(reshape(select(shortest < 0, shortest, longest), {}));
  require_within_steps(node, worst, most);
  node.require(at_least(worst, 0), Kind::InvalidValue, "a sequence length of {} is negative",
               worst);
  return max(worst, 0);
}

Value sequence_lengths(const Node& node, int index, Dim batch, Dim steps) {
  const Value lengths = cast(input_of_shape(node, index, {batch}, kIndices), DType::I64);
  require_lengths(node, lengths, steps);
  return lengths;
}

}  // namespace onnxc::frontend
