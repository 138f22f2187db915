#include "cpu/lower/schedule.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <span>

#include "base/support/diagnostic.h"
#include "base/support/interruption.h"
#include "cpu/lower/attention.h"
#include "cpu/lower/kernels.h"
#include "cpu/lower/offload/offload_step.h"
#include "ir/text.h"
#include "ir/walk.h"

namespace onnxc::cpu {
namespace {

using OperandOf = std::function<plan::Operand(ValueId)>;

plan::Evaluate evaluate_step(const Graph& graph, PlanBuilder& plan,
                             std::span<const ValueId> primitives, std::span<const ValueId> results,
                             const OperandOf& operand_of) {
  const Excerpt part = excerpt(graph, primitives, results);
  plan::Evaluate step = {.graph = print_graph(*part.graph, {.large_constants = true})};
  for (const int symbol : part.symbols)
    step.scalars.push_back(plan.expression(graph.dims().symbol_dim(symbol)));
  for (const ValueId operand : part.operands) step.operands.push_back(operand_of(operand));
  return step;
}

plan::CallLibrary library_step(const LibraryCall& call) {
  plan::CallLibrary step = {call.name};
  for (const auto& [name, tensor] : call.attributes) {
    if (tensor.dtype() == DType::String) {
      const std::span<const std::string> texts = tensor.elements<std::string>();
      step.attributes.push_back({name, {}, {texts.begin(), texts.end()}});
    } else {
      ONNXC_CHECK(is_integer(tensor.dtype()));
      step.attributes.push_back({name, tensor.to_integers()});
    }
  }
  return step;
}

std::string why_evaluated(const Graph& graph, const Primitive& primitive) {
  if (const auto* deferred = std::get_if<Deferred>(&primitive.operation))
    return "deferred: " + deferred->reason;
  const DType operand = primitive.operands.empty() ? primitive.type.dtype
                                                   : graph.at(primitive.operands[0]).type.dtype;
  return fmt::format("no generator takes {} from {} to {}", name_of(primitive.op()),
                     name_of(operand), name_of(primitive.type.dtype));
}

class Scheduler {
 public:
  Scheduler(const std::shared_ptr<const Graph>& graph, const Target& target,
            const ScheduleOptions& options)
      : graph_(*graph),
        options_(options),
        plan_(graph),
        roles_(*graph),
        partition_(options.backend == nullptr
                       ? Partition()
                       : partition(*graph, roles_, plan_.usual(), *options.backend,
                                   options.offload_threshold)),
        groups_(*graph, roles_),
        attentions_(*graph, roles_, groups_),
        storage_(*graph, roles_, plan_, target),
        winograd_(
            choose_winograd_tiles(*graph, roles_, plan_.usual(), target, options.weight_growth)),
        context_{*graph, roles_, target, winograd_, plan_, storage_} {}

  Schedule run() {
    schedule_region(kRootRegion);
    Schedule result = plan_.finish();
    result.places = std::move(places_);
    if (options_.backend != nullptr) result.executable.plan.backend = options_.backend->record();
    for (const auto& [node, reason] : partition_.left_out)
      result.executable.plan.nodes[node].why_not_offloaded = reason;
    return result;
  }

 private:
  plan::RegionId schedule_region(RegionId id) {
    return plan_.add_region([&] {
      storage_.within_region([&] {
        for (const ValueId input : graph_.region(id).inputs) {
          const plan::BufferId buffer = hold(input);
          plan_.region().inputs.push_back(buffer);
        }
        for (const ValueId value : roles_.order[id]) schedule_located(value);
        std::vector<plan::Operand> results = operands(graph_.region(id).results);
        plan_.region().results = std::move(results);
      });
    });
  }

  void schedule_located(ValueId id) {
    check_interruption();
    try {
      const size_t earlier_steps = plan_.region().steps.size();
      schedule_value(id);
      if (options_.note_places && plan_.region().steps.size() > earlier_steps) note_results(id);
    } catch (Error& error) {
      error.locate(Stage::Compile, graph_.source_of(id));
      throw;
    } catch (const InternalError& error) {
      throw at_node(error, graph_.source_of(id));
    }
  }

  // What the step at `id` leaves in memory for a debugger to see.
  std::vector<ValueId> results_at(ValueId id) const {
    const Role role = roles_.role[id];
    if (role == Role::Offloaded) return partition_.regions.at(id).results;
    if (role == Role::Standalone) return {id};
    if (role != Role::Fusable && role != Role::Anchor) return {};
    return groups_.groups[groups_.group_of[id]].outputs;
  }

  void note_results(ValueId id) {
    const auto step = static_cast<int32_t>(plan_.region().steps.size()) - 1;
    for (const ValueId result : results_at(id)) {
      const View& view = storage_.view(result);
      places_.push_back({result, plan_.region_id(), step, plan_.address(view), view.dtype,
                         plan_.expressions(view.shape), plan_.expressions(view.strides)});
    }
  }

  void schedule_value(ValueId id) {
    switch (roles_.role[id]) {
      case Role::Dead:
      case Role::Constant:
        return;
      case Role::View:
        if (!roles_.is_ready(id)) storage_.place_view(id);
        return;
      case Role::Fusable:
      case Role::Anchor:
        if (const Group& group = groups_.groups[groups_.group_of[id]]; group.root == id)
          schedule_kernel(group);
        return;
      case Role::Standalone:
        schedule_standalone(context_, id);
        return;
      case Role::Evaluated:
        schedule_evaluated(id);
        return;
      case Role::Offloaded:
        if (const auto region = partition_.regions.find(id); region != partition_.regions.end())
          schedule_offloaded(context_, region->second, *options_.backend);
        return;
      case Role::Planned:
        schedule_planned(id);
        return;
    }
  }

  void schedule_kernel(const Group& group) {
    if (const auto found = attentions_.by_last_group.find(&group);
        found != attentions_.by_last_group.end()) {
      schedule_attention(context_, found->second);
    } else if (!attentions_.earlier_groups.contains(&group)) {
      schedule_group(context_, group);
    }
  }

  plan::BufferId hold(ValueId id) {
    storage_.place(id, plan_.hold(graph_.at(id).type));
    return storage_.view(id).id;
  }

  plan::Operand operand(ValueId id) {
    return plan_.operand(storage_.whole(id), graph_.at(id).type);
  }

  std::vector<plan::Operand> operands(std::span<const ValueId> ids) {
    std::vector<plan::Operand> result;
    for (const ValueId id : ids) result.push_back(operand(id));
    return result;
  }

  void schedule_evaluated(ValueId id) {
    const Primitive& primitive = graph_.at(id);
    if (const auto* call = std::get_if<LibraryCall>(&primitive.operation)) {
      plan::CallLibrary step = library_step(*call);
      step.operands = operands(primitive.operands);
      step.results = hold_results(id, 0);
      return plan_.add_step(std::move(step), primitive.origins);
    }
    const std::vector<ValueId> results =
        gives_tuple(primitive.op()) ? roles_.users[id] : std::vector{id};
    std::vector<ValueId> primitives = results;
    if (gives_tuple(primitive.op())) primitives.insert(primitives.begin(), id);
    plan::Evaluate step = evaluate_step(graph_, plan_, primitives, results,
                                        [&](ValueId used) { return operand(used); });
    step.reason = why_evaluated(graph_, primitive);
    for (const ValueId result : results) step.results.push_back(hold(result));
    plan_.add_step(std::move(step), primitive.origins);
  }

  void schedule_planned(ValueId id) {
    const Primitive& primitive = graph_.at(id);
    if (const auto* guard = std::get_if<Guard>(&primitive.operation)) {
      plan_.add_step(
          plan::CheckGuard{plan_.expression(guard->condition), guard->kind, guard->message.texts,
                           plan_.expressions(guard->message.values)},
          primitive.origins);
    } else if (const auto* dims = std::get_if<DimsAsValue>(&primitive.operation)) {
      schedule_dims(id, dims->elements);
    } else if (const auto* branch = std::get_if<If>(&primitive.operation)) {
      plan::Branch step = {operand(primitive.operands[0]), schedule_region(branch->then_region),
                           schedule_region(branch->else_region)};
      step.results = hold_results(id, std::max(graph_.region(branch->then_region).results.size(),
                                               graph_.region(branch->else_region).results.size()));
      plan_.add_step(std::move(step), primitive.origins);
    } else if (const auto* repeat = std::get_if<Loop>(&primitive.operation)) {
      schedule_loop(id, repeat->body);
    } else if (primitive.op() == Op::ValueAsDim) {
      storage_.place(id, storage_.view(primitive.operands[0]));
    }
    for (const Binding& binding : primitive.bindings) {
      const int32_t axis = binding.axis == kScalarValue ? plan::kNone : binding.axis;
      plan_.add_step(plan::BindSymbol{binding.symbol, operand(id).buffer, axis}, primitive.origins);
    }
  }

  void schedule_dims(ValueId id, const std::vector<Dim>& elements) {
    const Type& type = graph_.at(id).type;
    if (elements.size() == 1) {
      storage_.place(id, {.source = View::Source::Position,
                          .dtype = type.dtype,
                          .shape = type.shape,
                          .strides = Shape(type.shape.size()),
                          .offset = elements[0]});
      return;
    }
    storage_.place(id, plan_.allocate(type.dtype, type.shape, row_major(type.shape.size())));
    plan_.add_step(plan::WriteDims{storage_.view(id).id, plan_.expressions(elements)},
                   graph_.at(id).origins);
  }

  std::vector<plan::BufferId> hold_results(ValueId tuple, size_t count) {
    std::vector<plan::BufferId> buffers(count, plan::kNone);
    for (const ValueId result : roles_.users[tuple]) {
      const size_t index = std::get<Result>(graph_.at(result).operation).index;
      // A body that always fails has no results, so `count` may fall short.
      buffers.resize(std::max(buffers.size(), index + 1), plan::kNone);
      buffers[index] = hold(result);
    }
    return buffers;
  }

  void schedule_loop(ValueId id, RegionId body) {
    const Primitive& primitive = graph_.at(id);
    plan::Loop step = {operand(primitive.operands[0]), operand(primitive.operands[1]),
                       operands(std::span(primitive.operands).subspan(2)), schedule_region(body)};
    const size_t carried = step.carried.size();
    step.results = hold_results(id, std::max(graph_.region(body).results.size(), carried + 1) - 1);
    step.stacks.resize(step.results.size() - carried);
    for (const ValueId id_of_result : roles_.users[id]) {
      const Primitive& result = graph_.at(id_of_result);
      const size_t index = std::get<Result>(result.operation).index;
      if (index >= carried)
        step.stacks[index - carried] = {result.type.dtype,
                                        plan_.expressions(shape_after_no_iterations(result))};
    }
    plan_.add_step(std::move(step), primitive.origins);
  }

  static Shape shape_after_no_iterations(const Primitive& stacked) {
    Shape shape = stacked.type.shape;
    shape.resize(std::max<size_t>(shape.size(), 1));
    shape[0] = 0;
    for (const Binding& binding : stacked.bindings) shape[binding.axis] = 0;
    return shape;
  }

  const Graph& graph_;
  const ScheduleOptions& options_;
  PlanBuilder plan_;
  Roles roles_;
  Partition partition_;
  Groups groups_;
  Attentions attentions_;
  Storage storage_;
  WinogradChoices winograd_;
  KernelContext context_;
  std::vector<runtime::ValuePlace> places_;
};

}  // namespace

Schedule schedule(const std::shared_ptr<const Graph>& graph, const Target& target,
                  const ScheduleOptions& options) {
  return Scheduler(graph, target, options).run();
}

Schedule schedule_for_evaluator(const std::shared_ptr<const Graph>& graph) {
  PlanBuilder plan(graph);
  const Region& root = graph->root();
  plan.add_region([&] {
    std::map<ValueId, plan::BufferId> inputs;
    for (const ValueId input : root.inputs) {
      inputs[input] = plan.hold(Type::unranked(graph->at(input).type.dtype)).id;
      plan.region().inputs.push_back(inputs[input]);
    }
    plan::Evaluate step =
        evaluate_step(*graph, plan, run_order(*graph).front(), root.results, [&](ValueId id) {
          const auto* constant = std::get_if<Constant>(&graph->at(id).operation);
          return constant != nullptr ? plan.operand(constant->tensor)
                                     : plan::Operand{inputs.at(id)};
        });
    step.reason = "compiled with -O0";
    for (const ValueId result : root.results) {
      step.results.push_back(plan.hold(Type::unranked(graph->at(result).type.dtype)).id);
      plan.region().results.push_back({step.results.back()});
    }
    plan.add_step(std::move(step), {});
  });
  return plan.finish();
}

}  // namespace onnxc::cpu
