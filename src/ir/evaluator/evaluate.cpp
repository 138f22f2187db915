#include "ir/evaluator/evaluate.h"

#include "base/support/memory.h"
#include "base/tensor/stack.h"
#include "ir/dim.h"
#include "ir/evaluator/compute.h"
#include "ir/library/library.h"
#include "ir/walk.h"

namespace onnxc::inline ir {

// The order in which the evaluator runs a graph, and when it drops each value.
struct Evaluator::Prepared {
  struct Step {
    ValueId id;
    std::vector<ValueId> releases;  // Those of its region's values that nothing later reads.
  };
  struct Steps {
    std::vector<Step> in_order;
    std::vector<ValueId> final_releases;  // The region's own values among its results.
  };

  Prepared(const Graph& graph, RunDeferred run_deferred);

  const Graph& graph;
  RunDeferred run_deferred;
  std::vector<Steps> regions;
};

namespace {

int64_t scalar_of(const RuntimeValue& value) {
  ONNXC_CHECK(value.tensor().size() == 1);
  return value.tensor().to_integers()[0];
}

// Symbolic dimensions are left to the guards.
bool fits(const RuntimeValue& value, const Type& type) {
  if (!type.is_tensor()) return value.is(type.containers.front());
  if (!value.is_tensor() || value.tensor().dtype() != type.dtype) return false;
  const Extents& extents = value.tensor().extents();
  return !type.ranked ||
         std::equal(extents.begin(), extents.end(), type.shape.begin(), type.shape.end(),
                    [](int64_t extent, Dim dim) { return !dim.is_constant() || dim == extent; });
}

// A guard that is yet to run may have put a constant where the result binds a symbol.
bool fits_result(const RuntimeValue& value, const Primitive& result) {
  if (result.bindings.empty() || !value.is_tensor()) return fits(value, result.type);
  const Extents& extents = value.tensor().extents();
  Type type = result.type;
  if (extents.size() != type.shape.size()) return false;
  for (const Binding& binding : result.bindings) type.shape[binding.axis] = extents[binding.axis];
  return fits(value, type);
}

void check_inputs(const Graph& graph, std::span<const RuntimeValue> inputs) {
  const auto fail = [](std::string message) {
    throw Error({.kind = Kind::BadInput, .message = std::move(message), .stage = Stage::Run});
  };
  const std::vector<ValueId>& ids = graph.root().inputs;
  if (inputs.size() != ids.size())
    fail(fmt::format("the graph takes {} inputs, not {}", ids.size(), inputs.size()));
  for (size_t i = 0; i < ids.size(); ++i) {
    const Primitive& input = graph.at(ids[i]);
    if (fits(inputs[i], input.type)) continue;
    fail(fmt::format("input '{}' is {}, not {}", printable(std::get<Input>(input.operation).name),
                     describe(inputs[i]), to_string(input.type)));
  }
}

// One run of a graph. A primitive with several values holds them as a sequence.
class Run {
 public:
  Run(const Evaluator::Prepared& prepared, const RunContext& context, Intercept intercept = {})
      : prepared_(prepared),
        context_(context),
        intercept_(std::move(intercept)),
        graph_(prepared.graph),
        values_(graph_.size()),
        symbols_(graph_.dims().symbol_count()) {
    if (context_.streams == nullptr) context_.streams = &own_streams_.emplace();
  }

  std::vector<RuntimeValue> run_region(RegionId id, std::vector<RuntimeValue> inputs) {
    const Region& region = graph_.region(id);
    ONNXC_CHECK(inputs.size() == region.inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) values_[region.inputs[i]] = std::move(inputs[i]);
    const Evaluator::Prepared::Steps& steps = prepared_.regions[id];
    for (const Evaluator::Prepared::Step& step : steps.in_order) {
      context_.check_interruption();
      eval::run_blaming(graph_, step.id, [&] { run_step(step.id); });
      release(step.releases);
    }
    std::vector<RuntimeValue> results = values_of(region.results);
    release(steps.final_releases);
    return results;
  }

 private:
  const RuntimeValue& value_of(ValueId id) const {
    ONNXC_CHECK(values_[id].has_value());
    return *values_[id];
  }

  std::vector<RuntimeValue> values_of(std::span<const ValueId> ids) const {
    std::vector<RuntimeValue> values;
    values.reserve(ids.size());
    for (const ValueId id : ids) values.push_back(value_of(id));
    return values;
  }

  void release(std::span<const ValueId> ids) {
    for (const ValueId id : ids) values_[id].reset();
  }

  void run_step(ValueId id) {
    const Primitive& primitive = graph_.at(id);
    if (const auto* guard = std::get_if<Guard>(&primitive.operation)) return check(*guard);
    if (primitive.op() != Op::Input) values_[id] = run_primitive(primitive);
    if (intercept_) intercept_(id, values_[id].value(), std::bind_front(&Run::compute, this));
    for (const auto [symbol, axis] : primitive.bindings) {
      const RuntimeValue& value = value_of(id);
      symbols_.bind(symbol,
                    axis == kScalarValue ? scalar_of(value) : value.tensor().extents().at(axis));
    }
  }

  void check(const Guard& guard) {
    if (symbols_.checked(guard.condition) >= 0) return;
    const auto& [texts, values] = guard.message;
    std::string message = texts.at(0);
    for (size_t i = 0; i < values.size(); ++i)
      message += std::to_string(evaluate(values[i], symbols_.symbols())) + texts.at(i + 1);
    throw Error(guard.kind, message);
  }

  RuntimeValue run_primitive(const Primitive& primitive) {
    const Operation& operation = primitive.operation;
    if (const auto* result = std::get_if<Result>(&operation)) return take(primitive, result->index);
    if (const auto* branches = std::get_if<If>(&operation)) {
      const bool condition = scalar_of(value_of(primitive.operands[0])) != 0;
      return RuntimeValue::sequence(
          run_region(condition ? branches->then_region : branches->else_region, {}));
    }
    if (const auto* loop = std::get_if<Loop>(&operation))
      return RuntimeValue::sequence(run_loop(loop->body, primitive.operands));
    if (const auto* composite = std::get_if<Composite>(&operation))
      return run_region(composite->body, values_of(primitive.operands)).at(0);
    if (const auto* call = std::get_if<LibraryCall>(&operation))
      return RuntimeValue::sequence(run_library(*call, values_of(primitive.operands), context_));
    if (const auto* subgraph = std::get_if<Deferred>(&operation)) {
      ONNXC_CHECK(prepared_.run_deferred);
      return RuntimeValue::sequence(
          prepared_.run_deferred(*subgraph, values_of(primitive.operands), context_));
    }
    std::vector<Tensor> operands;
    operands.reserve(primitive.operands.size());
    for (const ValueId operand : primitive.operands) operands.push_back(value_of(operand).tensor());
    return compute(primitive, operands);
  }

  Tensor compute(const Primitive& primitive, std::span<const Tensor> operands) {
    return eval::compute(primitive, operands, eval::evaluate_all(primitive.type.shape, symbols_),
                         symbols_);
  }

  // Gives what is to be stacked as sequences, so that only a Result that is used stacks it.
  std::vector<RuntimeValue> run_loop(RegionId body, std::span<const ValueId> operands) {
    const int64_t max_iterations = scalar_of(value_of(operands[0]));
    bool condition = scalar_of(value_of(operands[1])) != 0;
    std::vector<RuntimeValue> carried = values_of(operands.subspan(2));
    const size_t carried_count = carried.size();
    std::vector<std::vector<RuntimeValue>> stacks;
    for (int64_t iteration = 0; condition && iteration < max_iterations; ++iteration) {
      context_.check_interruption();
      carried.insert(carried.begin(), Tensor::of_integers(DType::I64, {}, {iteration}));
      std::vector<RuntimeValue> results = run_region(body, std::move(carried));
      ONNXC_CHECK(results.size() > carried_count);
      condition = scalar_of(results[0]) != 0;
      const std::span<const RuntimeValue> stacked = std::span(results).subspan(1 + carried_count);
      stacks.resize(stacked.size());
      for (size_t i = 0; i < stacked.size(); ++i) append_checked(stacks[i], stacked[i]);
      results.resize(1 + carried_count);
      results.erase(results.begin());
      carried = std::move(results);
    }
    for (std::vector<RuntimeValue>& items : stacks)
      carried.push_back(RuntimeValue::sequence(std::move(items)));
    return carried;
  }

  RuntimeValue take(const Primitive& result, size_t index) {
    const Primitive& source = graph_.at(result.operands[0]);
    const std::span<const RuntimeValue> values = value_of(result.operands[0]).items();
    const bool stacked = source.op() == Op::Loop && index + 2 >= source.operands.size();
    if (stacked && index >= values.size()) return empty_stack(result);
    ONNXC_CHECK(index < values.size());
    if (!stacked) {
      ONNXC_CHECK(fits_result(values[index], result));
      return values[index];
    }
    std::vector<Tensor> iterations;
    for (const RuntimeValue& iteration : values[index].items())
      iterations.push_back(iteration.tensor());
    return stack(iterations);
  }

  // What a Loop has stacked after no iterations. The Result's own symbols are those unknown
  // outside.
  Tensor empty_stack(const Primitive& result) {
    Extents extents = eval::evaluate_all(result.type.shape, symbols_);
    for (const Binding& binding : result.bindings) extents.at(binding.axis) = 0;
    if (extents.empty()) extents.resize(1);
    extents[0] = 0;
    return Tensor::uninitialized(result.type.dtype, extents);
  }

  const Evaluator::Prepared& prepared_;
  RunContext context_;
  std::optional<RandomStreams> own_streams_;
  Intercept intercept_;
  const Graph& graph_;
  std::vector<std::optional<RuntimeValue>> values_;
  DimValues symbols_;
};

// For each value, the position in its own region of the last step that reads it. What an inner
// region reads counts for the If or Loop that runs it, and results are read after the last step.
class LastUses {
 public:
  LastUses(const Graph& graph, const std::vector<std::vector<ValueId>>& order)
      : graph_(graph), order_(order), positions_(order.size()), last_uses_(graph.size()) {
    visit(kRootRegion);
  }

  size_t of(ValueId id) const { return last_uses_[id]; }

 private:
  void use(ValueId id) { last_uses_[id] = positions_[graph_.at(id).region]; }

  void visit(RegionId region) {
    positions_[region] = 0;
    for (const ValueId id : order_[region]) {
      use(id);
      for (const ValueId operand : graph_.at(id).operands) use(operand);
      for (const RegionId inner : regions_of(graph_.at(id))) visit(inner);
      ++positions_[region];
    }
    for (const ValueId result : graph_.region(region).results) use(result);
  }

  const Graph& graph_;
  const std::vector<std::vector<ValueId>>& order_;
  std::vector<size_t> positions_;  // Of the step that each open region is at.
  std::vector<size_t> last_uses_;
};

}  // namespace

Evaluator::Prepared::Prepared(const Graph& graph, RunDeferred run_deferred)
    : graph(graph), run_deferred(std::move(run_deferred)) {
  const std::vector<std::vector<ValueId>> order = run_order(graph);
  const LastUses last_uses(graph, order);
  for (const std::vector<ValueId>& ids : order) {
    Steps& steps = regions.emplace_back();
    for (const ValueId id : ids) steps.in_order.push_back({id});
    for (const ValueId id : ids) {
      const size_t last = last_uses.of(id);
      (last < ids.size() ? steps.in_order[last].releases : steps.final_releases).push_back(id);
    }
  }
}

Evaluator::Evaluator(const Graph& graph, RunDeferred run_deferred)
    : prepared_(std::make_shared<Prepared>(graph, std::move(run_deferred))) {}

std::vector<RuntimeValue> Evaluator::run(std::span<const RuntimeValue> inputs,
                                         const RunContext& context) const {
  check_inputs(prepared_->graph, inputs);
  return Run(*prepared_, context).run_region(kRootRegion, {inputs.begin(), inputs.end()});
}

std::vector<RuntimeValue> evaluate_intercepted(const Graph& graph, const RunDeferred& run_deferred,
                                               std::span<const RuntimeValue> inputs,
                                               const Intercept& intercept,
                                               const RunContext& context) {
  check_inputs(graph, inputs);
  const Evaluator::Prepared prepared(graph, run_deferred);
  return Run(prepared, context, intercept).run_region(kRootRegion, {inputs.begin(), inputs.end()});
}

}  // namespace onnxc::inline ir
