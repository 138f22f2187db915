// The builder for the primitives that give several values.
#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "ir/builder/emit.h"

namespace onnxc::inline ir {

using namespace builder;

namespace {

constexpr int kNoSymbol = std::numeric_limits<int>::max();

std::vector<Value> add_with_results(Graph& graph, Operation operation,
                                    std::span<const Value> operands, std::span<const Type> types) {
  for (const Type& type : types) check_rank(type.shape.size());
  const Value whole = graph.add(std::move(operation), operands, {});
  std::vector<Value> results;
  for (Type type : types) {
    std::vector<Binding> bindings;
    for (int axis = 0; type.is_tensor() && axis < std::ssize(type.shape); ++axis) {
      if (type.shape[axis] != kUnknownExtent) continue;
      type.shape[axis] = graph.dims().new_symbol("extent");
      bindings.push_back({type.shape[axis].newest_symbol(), axis});
    }
    results.push_back(graph.add(Result{static_cast<int>(results.size())}, {&whole, 1},
                                std::move(type), std::move(bindings)));
  }
  return results;
}

// The Results that follow an earlier call, if they are all there and have the types asked for.
std::optional<std::vector<Value>> results_of(Value call, std::span<const Type> types) {
  Graph& graph = call.graph();
  std::vector<Value> results;
  for (const Type& type : types) {
    const auto index = static_cast<int>(results.size());
    if (call.id() + 1 + index >= graph.size()) return std::nullopt;
    const Value result = graph.value(call.id() + 1 + index);
    if (!result.as<Result>() || result.as<Result>()->index != index || result.operand(0) != call)
      return std::nullopt;
    Type asked = result.type();
    for (const Binding& binding : result.primitive().bindings)
      asked.shape[binding.axis] = kUnknownExtent;
    if (asked != type) return std::nullopt;
    results.push_back(result);
  }
  return results;
}

int first_symbol_of(const Graph& graph, const Region& region) {
  int first = kNoSymbol;
  for (const ValueId id : region.primitives) {
    for (const Binding& binding : graph.at(id).bindings) first = std::min(first, binding.symbol);
  }
  return first;
}

// The types of values of a region, as seen from outside of it.
std::vector<Type> outer_types(const Graph& graph, const Region& region,
                              const std::vector<ValueId>& values) {
  const int first_inner_symbol = first_symbol_of(graph, region);
  std::vector<Type> types;
  for (const ValueId id : values) {
    Type type = graph.at(id).type;
    type.shape = graph.resolve(std::move(type.shape));
    types.push_back(covering_type(type, type, first_inner_symbol));
  }
  return types;
}

[[noreturn]] void fail_like(Graph& graph, const Region& failing) {
  for (const ValueId id : failing.primitives) {
    const auto* guard = graph.value(id).as<Guard>();
    if (guard && Condition{guard->condition}.disproved())
      fail(graph, guard->kind, "{}\nthe other branch cannot run either",
           {to_string(guard->message)});
  }
  fail(graph, Kind::InvalidGraph, "neither branch gives a result");
}

Value scalar_operand(Value x, DType dtype) {
  check_dtype(x.dtype() == dtype, x.type(), name_of(dtype));
  return retyped(reshape(x, {}), {});
}

// The number of iterations, where nothing but the limit ends the loop.
Dim iteration_count(Value max_iterations, Value condition, Value next_condition) {
  const auto limit = known_dims(max_iterations);
  if (!limit || uniform_number(condition) != 1.0 || uniform_number(next_condition) != 1.0 ||
      limit->front().range().max > kMaxExtent)
    return kUnknownExtent;
  return max(limit->front(), 0);
}

Type stacked(Type item, Dim iterations) {
  if (!item.is_tensor())
    throw Error(Kind::TypeMismatch, "a loop can stack only tensors, not " + to_string(item));
  if (item.ranked) item.shape.insert(item.shape.begin(), iterations);
  return item;
}

}  // namespace

Type covering_type(const Type& outer, const Type& inner, int first_inner_symbol) {
  if (outer.dtype != inner.dtype || outer.containers != inner.containers || outer.key != inner.key)
    throw Error(Kind::TypeMismatch, fmt::format("one value cannot be both {} and {}",
                                                to_string(outer), to_string(inner)));
  if (outer.bottom && inner.bottom) return outer;
  if (outer.bottom) return covering_type(inner, inner, first_inner_symbol);
  if (inner.bottom) return outer;
  Type type = outer;
  type.ranked = outer.ranked && inner.ranked && outer.shape.size() == inner.shape.size();
  if (!type.ranked) type.shape.clear();
  for (size_t axis = 0; axis < type.shape.size(); ++axis) {
    const Dim dim = inner.shape[axis];
    if (dim != outer.shape[axis] || dim.newest_symbol() >= first_inner_symbol)
      type.shape[axis] = kUnknownExtent;
  }
  return type;
}

std::vector<Value> if_else(Value condition, RegionId then_region, RegionId else_region) {
  Graph& graph = condition.graph();
  condition = scalar_operand(condition, DType::Bool);
  const Region& first = graph.region(then_region);
  const Region& second = graph.region(else_region);
  if (first.results.empty() && second.results.empty()) fail_like(graph, first);
  guard_type(graph, If{then_region, else_region}, {condition});
  std::vector<Type> types = outer_types(graph, first, first.results);
  std::vector<Type> others = outer_types(graph, second, second.results);
  if (types.empty()) types = others;
  if (others.empty()) others = types;
  for (size_t i = 0; i < types.size(); ++i)
    types[i] = covering_type(types[i], others[i], kNoSymbol);
  return add_with_results(graph, If{then_region, else_region}, {&condition, 1}, types);
}

std::vector<Value> while_loop(Value max_iterations, Value condition, std::span<const Value> carried,
                              RegionId body) {
  Graph& graph = max_iterations.graph();
  const Region& region = graph.region(body);
  std::vector<Value> operands = {scalar_operand(max_iterations, DType::I64),
                                 scalar_operand(condition, DType::Bool)};
  operands.insert(operands.end(), carried.begin(), carried.end());
  guard_type(graph, Loop{body}, operands);

  const std::vector<Type> taken = outer_types(graph, region, region.inputs);
  const std::vector<Type> given = outer_types(graph, region, region.results);
  std::vector<Type> types(taken.begin() + 1, taken.end());
  if (!given.empty()) {
    const Value next_condition = graph.value(region.results[0]);
    const Dim iterations = iteration_count(operands[0], operands[1], next_condition);
    for (size_t i = taken.size(); i < given.size(); ++i)
      types.push_back(stacked(given[i], iterations));
  }
  return add_with_results(graph, Loop{body}, operands, types);
}

std::vector<Value> library_call(Graph& graph, LibraryCall call, std::span<const Value> operands,
                                std::span<const Type> result_types) {
  Operation operation = std::move(call);
  if (const Value earlier = graph.find(operation, operands, {})) {
    if (auto results = results_of(earlier, result_types)) return std::move(*results);
  }
  return add_with_results(graph, std::move(operation), operands, result_types);
}

std::vector<Value> deferred(Graph& graph, Deferred subgraph, std::span<const Value> operands,
                            std::span<const Type> result_types) {
  return add_with_results(graph, std::move(subgraph), operands, result_types);
}

}  // namespace onnxc::inline ir
