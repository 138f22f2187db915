// Operators with bodies.
#include <fmt/core.h>

#include <limits>

#include "frontend/operators/families.h"
#include "frontend/operators/shared/formulas.h"
#include "frontend/operators/shared/loop.h"
#include "ir/library/library.h"
#include "ir/library/operands.h"

namespace onnxc::frontend {
namespace {

Value call(Graph& graph, std::string_view kernel, const Values& operands) {
  return call_library(graph, kernel, operands)[0];
}

const onnx::Graph& body_with_outputs(const Node& node, std::string_view name, size_t least) {
  const onnx::Graph& body = node.body(name);
  if (body.outputs.size() >= least) return body;
  Node::reject(name, fmt::format("has {} outputs, but needs {}", body.outputs.size(), least));
}

Values branch(Node& node) {
  const Value condition = node.scalar_input(0, kBools);
  const size_t count = node.output_count();
  if (body_with_outputs(node, "then_branch", count).outputs.size() !=
      node.body("else_branch").outputs.size())
    Node::reject("else_branch", "must have as many outputs as 'then_branch'");
  const std::optional<std::vector<Dim>> known = known_dims(condition);
  if (known && known->front().is_constant())
    return node.inline_body(known->front() == 0 ? "else_branch" : "then_branch", {});

  const auto region = [&](std::string_view name) {
    return node.graph().add_region([&] { return node.try_body(name, {}).value_or(Values()); });
  };
  const RegionId then_region = region("then_branch");
  return if_else(condition, then_region, region("else_branch"));
}

// A body may declare its iteration number and its condition as vectors of one.
Value as_declared(Value scalar, const onnx::Graph& body, size_t index) {
  if (index >= body.inputs.size()) return scalar;
  const auto& shape = body.inputs[index].type.shape;
  return shape && shape->size() == 1 ? reshape(scalar, {1}) : scalar;
}

// A run with no iterations gives these dimensions after the 0, if the body cannot tell them.
Type declared_item_type(const onnx::ValueType& declared) {
  Type type = {declared.dtype.value_or(DType::F32)};
  for (const onnx::Dimension& dim : declared.shape.value_or(std::vector<onnx::Dimension>()))
    type.shape.emplace_back(dim.value.value_or(0));
  return type;
}

bool is_optional(Value value) { return is_container(value.type(), Container::Optional); }

Values repeat(Node& node) {
  Graph& graph = node.graph();
  const Value yes = scalar(graph, DType::Bool, 1);
  LoopPlan plan = {.max_iterations = node.has_input(0)
                                         ? cast(node.scalar_input(0, kIndices), DType::I64)
                                         : dim_value(graph, std::numeric_limits<int64_t>::max()),
                   .condition = node.has_input(1) ? node.scalar_input(1, kBools) : yes,
                   .carried = node.operands(2)};
  const size_t count = plan.carried.size();
  const onnx::Graph& body = body_with_outputs(node, "body", count + 1);
  for (size_t i = count + 1; i < body.outputs.size(); ++i)
    plan.stacked_types.push_back(declared_item_type(body.outputs[i].type));

  // A value may start as an optional that the first iteration fills.
  std::vector<bool> filled(count);
  plan.body = [&](Value iteration, const Values& carried) {
    Values inputs = {as_declared(iteration, body, 0), as_declared(yes, body, 1)};
    inputs.insert(inputs.end(), carried.begin(), carried.end());
    std::optional<Values> results = node.try_body("body", inputs);
    if (!results) return results;
    // ONNX Runtime heeds the body's condition even if the node has none.
    results->front() = node.as_scalar(results->front());
    for (size_t i = 0; i < count; ++i) {
      Value& next = (*results)[i + 1];
      filled[i] = is_optional(carried[i]) && !is_optional(next);
      if (filled[i]) next = call(graph, "optional_wrap", {next});
    }
    return results;
  };
  Values results = build_loop(node, plan);
  for (size_t i = 0; i < count; ++i) {
    if (filled[i]) results[i] = call(graph, "optional_get", {results[i]});
  }
  return results;
}

// One entry for each scanned input, or for each stacked output.
Integers scan_attribute(const Node& node, std::string_view name, size_t count) {
  Integers entries = node.integers(name, {});
  if (entries.empty()) entries.resize(count);
  if (entries.size() != count)
    Node::reject(name, fmt::format("has {} entries, but needs {}", entries.size(), count));
  return entries;
}

Value directed(Value steps, int64_t direction, std::string_view attribute) {
  if (direction != 0 && direction != 1) Node::reject(attribute, "may hold only 0 and 1");
  return direction == 0 ? steps : backwards(steps);
}

// Runs the body along the first axis of `scanned`, and gives (states..., stacked...).
Values scan_body(const Node& node, const Values& states, Values scanned,
                 std::string_view directions) {
  const Integers backward = scan_attribute(node, directions, scanned.size());
  const Dim length = scanned[0].dim(0);
  for (size_t i = 0; i < scanned.size(); ++i) {
    node.require(equal(scanned[i].dim(0), length), Kind::ShapeMismatch,
                 "the scanned inputs must have one length, but have {} and {} steps", length,
                 scanned[i].dim(0));
    scanned[i] = directed(scanned[i], backward[i], directions);
  }
  LoopPlan plan = counted_loop(node, length, states);
  const onnx::Graph& body = body_with_outputs(node, "body", states.size());
  for (size_t i = states.size(); i < body.outputs.size(); ++i)
    plan.stacked_types.push_back(declared_item_type(body.outputs[i].type));
  plan.body = [&](Value iteration, Values inputs) {
    for (const Value steps : scanned) inputs.push_back(take(steps, iteration, 0));
    std::optional<Values> results = node.try_body("body", inputs);
    if (results) results->insert(results->begin(), plan.condition);
    return results;
  };
  return build_loop(node, plan);
}

// Of the operands from `first` on, those that come before the scanned ones.
int state_count(const Node& node, int first) {
  const int64_t count = node.input_count() - first - node.positive("num_scan_inputs");
  if (count < 0) Node::reject("num_scan_inputs", "counts more inputs than the node has");
  return static_cast<int>(count);
}

bool has_rank(const Node& node, Value stacked) {
  if (!stacked.type().ranked)
    node.defer("the rank of a scanned output is unknown", Node::Ranks::Unknown);
  return stacked.type().ranked;
}

// The states and stacked outputs of one row of the batch, which are padded with zeros.
Values scan_row(const Node& node, Value row, Dim steps, Value lengths) {
  const int count = state_count(node, 1);
  const Dim length = lengths ? min(max(node.dim_of(take(lengths, row, 0)), 0), steps) : steps;
  Values states;
  Values scanned;
  for (int i = 1; i < node.input_count(); ++i) {
    const Value own = take(node.input(i), row, 0);
    if (i <= count) states.push_back(own);
    if (i > count) scanned.push_back(slice(own, 0, 0, length));
  }
  Values results = scan_body(node, states, scanned, "directions");
  for (Value& stacked : std::span(results).subspan(count)) {
    if (!lengths || !has_rank(node, stacked)) continue;
    stacked = with_length(stacked, 0, steps, zero_like(stacked));
  }
  return results;
}

// In opset 8 every operand has a batch axis, and each row may have its own length.
Values scan_batch(const Node& node) {
  const int first_scanned = 1 + state_count(node, 1);
  const Value last = node.input(node.input_count() - 1);
  node.expect_rank_at_least(last, 2);
  for (int i = 1; i < node.input_count(); ++i) {
    const Value x = node.input(i);
    const int shared_axes = i < first_scanned ? 1 : 2;
    node.expect_rank_at_least(x, shared_axes);
    for (int axis = 0; axis < shared_axes; ++axis) {
      node.require(equal(x.dim(axis), last.dim(axis)), Kind::ShapeMismatch,
                   "{} and {} must agree along axis {}", x, last, axis);
    }
  }
  const Value lengths =
      node.has_input(0) ? sequence_lengths(node, 0, last.dim(0), last.dim(1)) : Value();
  LoopPlan plan = counted_loop(node, last.dim(0), {});
  for (const onnx::ValueInfo& output : node.body("body").outputs)
    plan.stacked_types.push_back(declared_item_type(output.type));
  plan.body = [&](Value row, const Values&) {
    Values results = scan_row(node, row, last.dim(1), lengths);
    results.insert(results.begin(), plan.condition);
    return results;
  };
  return build_loop(node, plan);
}

Values scan_steps(Node& node) {
  if (node.opset() < 9) return scan_batch(node);
  const int count = state_count(node, 0);
  Values states = node.operands();
  states.resize(count);
  Values scanned;
  for (const int64_t axis : scan_attribute(node, "scan_input_axes", node.input_count() - count)) {
    const Value x = node.input(count + static_cast<int>(scanned.size()));
    scanned.push_back(move_axis(x, checked_axis(axis, x.rank()), 0));
  }
  Values results = scan_body(node, states, scanned, "scan_input_directions");
  const std::span<Value> stacked = std::span(results).subspan(count);
  const Integers axes = scan_attribute(node, "scan_output_axes", stacked.size());
  const Integers backward = scan_attribute(node, "scan_output_directions", stacked.size());
  for (size_t i = 0; i < stacked.size(); ++i) {
    if ((axes[i] == 0 && backward[i] == 0) || !has_rank(node, stacked[i])) continue;
    const Value steps = directed(stacked[i], backward[i], "scan_output_directions");
    stacked[i] = move_axis(steps, 0, checked_axis(axes[i], steps.rank()));
  }
  return results;
}

bool is_sequence(Value value) { return is_container(value.type(), Container::Sequence); }

Value common_length(const Node& node, const Values& operands) {
  const Value length = call(node.graph(), "sequence_length", {operands[0]});
  for (const Value operand : std::span(operands).subspan(1)) {
    if (!is_sequence(operand)) continue;
    const Dim first = node.dim_of(length);
    const Dim other = node.dim_of(call(node.graph(), "sequence_length", {operand}));
    node.require(equal(first, other), Kind::ShapeMismatch,
                 "the sequences must have one length, but have {} and {} items", first, other);
  }
  return length;
}

Values sequence_map(Node& node) {
  Graph& graph = node.graph();
  const Values operands = node.operands();
  const auto map_item = [&](Value iteration) {
    Values items = operands;
    for (Value& item : items) {
      if (is_sequence(item)) item = call(graph, "sequence_at", {item, iteration});
    }
    return node.try_body("body", items);
  };
  LoopPlan plan = {.max_iterations = common_length(node, operands),
                   .condition = scalar(graph, DType::Bool, 1)};
  // Only the body can tell of what its sequences are. This region never runs.
  const RegionId probe =
      graph.add_region([&] { return map_item(scalar(graph, DType::I64, 0)).value_or(Values()); });
  const std::vector<ValueId>& samples = graph.region(probe).results;
  for (size_t i = 0; i < node.body("body").outputs.size(); ++i) {
    const DType dtype = samples.empty() ? operands[0].dtype() : graph.at(samples[i]).type.dtype;
    plan.carried.push_back(
        call_library(graph, "sequence_empty", {}, {attribute("dtype", dtype)})[0]);
  }
  plan.body = [&](Value iteration, const Values& carried) -> std::optional<Values> {
    const std::optional<Values> items = map_item(iteration);
    if (!items) return std::nullopt;
    Values results = {plan.condition};
    for (size_t i = 0; i < carried.size(); ++i)
      results.push_back(call(graph, "sequence_insert", {carried[i], (*items)[i]}));
    return results;
  };
  return build_loop(node, plan);
}

}  // namespace

constexpr Family kControlOperators = {
    {"If", 1, 1, 1, branch},
    {"Loop", 1, 0, kVariadic, repeat},
    {"Scan", 8, 1, kVariadic, scan_steps},
    {"SequenceMap", 17, 1, kVariadic, sequence_map},
};

}  // namespace onnxc::frontend
