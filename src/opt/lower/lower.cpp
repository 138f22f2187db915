#include "opt/lower/lower.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <span>

#include "base/support/diagnostic.h"
#include "ir/text.h"
#include "ir/walk.h"
#include "opt/lower/offload_step.h"

namespace onnxc::opt {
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

class Lowering {
 public:
  Lowering(const FusedGraph& fused, CodeGenerator& generator,
           std::vector<runtime::ValuePlace>* places)
      : fused_(fused),
        graph_(*fused.graph),
        roles_(fused.roles),
        generator_(generator),
        places_(places),
        plan_(fused.graph),
        storage_(fused, plan_, generator) {}

  runtime::Executable run() {
    generator_.prepare(fused_, plan_.hints());
    lower_region(kRootRegion);
    runtime::Executable result = plan_.finish();
    std::vector<plan::Node>& nodes = result.plan.nodes;
    result.plan.backend = fused_.partition.backend;
    for (const auto& [node, reason] : fused_.partition.left_out)
      nodes[node].why_not_offloaded = reason;
    for (const auto& [id, reason] : fused_.why_not_fused)
      if (!graph_.at(id).origins.empty())
        nodes[graph_.at(id).origins.front()].why_not_fused = reason;
    return result;
  }

 private:
  plan::RegionId lower_region(RegionId region) {
    return plan_.add_region([&] {
      storage_.within_region([&] {
        for (const ValueId input : graph_.region(region).inputs)
          plan_.region().inputs.push_back(storage_.place_planned(input).id);
        for_each_primitive(graph_, roles_, region, [&](ValueId id) {
          const size_t earlier_steps = plan_.region().steps.size();
          const std::vector<ValueId> results = lower_primitive(id);
          if (places_ == nullptr) return;
          plan_.add_postponed_steps();  // A debugger looks at each result before the next step.
          if (plan_.region().steps.size() > earlier_steps) note_places(results);
        });
        std::vector<plan::Operand> results = operands(graph_.region(region).results);
        plan_.region().results = std::move(results);
      });
    });
  }

  void note_places(std::span<const ValueId> results) {
    const auto step = static_cast<int32_t>(plan_.region().steps.size()) - 1;
    for (const ValueId result : results) {
      const View& view = storage_.view(result);
      places_->push_back({result, plan_.region_id(), step, plan_.address(view), view.dtype,
                          plan_.expressions(view.shape), plan_.expressions(view.strides)});
    }
  }

  // Returns what kernels or the back end leave in memory, for a debugger to see.
  std::vector<ValueId> lower_primitive(ValueId id) {
    switch (roles_.role[id]) {
      case Role::Dead:
      case Role::Constant:
        break;
      case Role::View:
        ONNXC_CHECK(roles_.is_ready(id) || storage_.place_view(id));
        break;
      case Role::Fusable:
      case Role::Anchor:
        if (fused_.group(id).root() != id) break;
        lower_group(fused_.group_of[id]);
        return fused_.group(id).outputs;
      case Role::Opaque:
        lower_opaque(id);
        return {id};
      case Role::Offloaded:
        if (!fused_.partition.subgraphs.contains(id)) break;
        lower_offloaded(storage_, fused_.partition.subgraphs.at(id));
        return fused_.partition.subgraphs.at(id).results;
      case Role::Evaluated:
        lower_evaluated(id);
        break;
      case Role::Planned:
        lower_planned(id);
        break;
    }
    return {};
  }

  void lower_group(int index) {
    const auto attention = fused_.attentions.find(index);
    if (const auto block = fused_.blocks.find(index); block != fused_.blocks.end()) {
      if (block->second.back() == index) generator_.lower_block(storage_, block->second);
    } else if (attention == fused_.attentions.end()) {
      generator_.lower_group(storage_, fused_.groups[index]);
    } else if (attention->second.back() == index) {
      generator_.lower_attention(storage_, attention->second);
    }
  }

  void lower_opaque(ValueId id) {
    const Primitive& primitive = graph_.at(id);
    const Layout& layout = fused_.layouts.at(id);
    const View& result = storage_.place_result(id);
    const View& first = storage_.view(primitive.operands[0]);
    if (const auto* concat = std::get_if<Concat>(&primitive.operation)) {
      Shape starts(result.shape.size());
      for (const ValueId operand : primitive.operands) {
        const View& part = storage_.view(operand);
        const auto own = fused_.layouts.find(operand);
        if (own == fused_.layouts.end() || own->second.inside != id)
          storage_.copy(part, part_of(result, starts, part.shape), primitive.origins);
        starts[concat->axis] = starts[concat->axis] + part.shape[concat->axis];
      }
    } else if (const auto* pad = std::get_if<Pad>(&primitive.operation)) {
      storage_.pad(first, storage_.view(primitive.operands[1]), pad->before, result, layout.order,
                   primitive.origins);
    } else {
      if (primitive.op() == Op::Scatter && !layout.inside)
        storage_.copy(first, result, primitive.origins);
      generator_.lower_opaque(storage_, id);
    }
  }

  plan::Operand operand(ValueId id) {
    const Type& type = graph_.at(id).type;
    return plan_.operand(is_size_for_host(id) ? write_size(id) : storage_.whole(id), type);
  }

  // If a GPU's kernel wrote such a size, as it may a loop's count, the host would wait to read it.
  bool is_size_for_host(ValueId id) const {
    const View& view = storage_.view(id);
    return generator_.is_for_gpu() && view.source == View::Source::Position &&
           product(view.shape) == 1 &&
           (view.dtype == DType::Bool || (is_integer(view.dtype) && bit_width(view.dtype) >= 8));
  }

  View write_size(ValueId id) {
    const View& size = storage_.view(id);
    View view = plan_.allocate(size.dtype, size.shape, row_major(size.shape.size()));
    plan_.add_step(plan::WriteDims{view.id, {plan_.expression(size.offset)}},
                   graph_.at(id).origins);
    return view;
  }

  std::vector<plan::Operand> operands(std::span<const ValueId> ids) {
    std::vector<plan::Operand> result;
    for (const ValueId id : ids) result.push_back(operand(id));
    return result;
  }

  void lower_evaluated(ValueId id) {
    const Primitive& primitive = graph_.at(id);
    if (const auto* call = std::get_if<LibraryCall>(&primitive.operation)) {
      plan::CallLibrary step = library_step(*call);
      step.operands = operands(primitive.operands);
      step.results = place_results(id, 0);
      return plan_.add_step(std::move(step), primitive.origins);
    }
    const std::vector<ValueId> results =
        gives_tuple(primitive.op()) ? roles_.users[id] : std::vector{id};
    std::vector<ValueId> primitives = results;
    if (gives_tuple(primitive.op())) primitives.insert(primitives.begin(), id);
    plan::Evaluate step = evaluate_step(graph_, plan_, primitives, results,
                                        [&](ValueId used) { return operand(used); });
    step.reason = why_evaluated(graph_, primitive);
    for (const ValueId result : results) step.results.push_back(storage_.place_planned(result).id);
    plan_.add_step(std::move(step), primitive.origins);
  }

  void lower_planned(ValueId id) {
    const Primitive& primitive = graph_.at(id);
    if (const auto* guard = std::get_if<Guard>(&primitive.operation)) {
      plan_.add_step(
          plan::CheckGuard{plan_.expression(guard->condition), guard->kind, guard->message.texts,
                           plan_.expressions(guard->message.values)},
          primitive.origins);
    } else if (const auto* dims = std::get_if<DimsAsValue>(&primitive.operation)) {
      const View& view = storage_.place_planned(id);
      if (view.source == View::Source::Buffer)
        plan_.add_step(plan::WriteDims{view.id, plan_.expressions(dims->elements)},
                       primitive.origins);
    } else if (const auto* branch = std::get_if<If>(&primitive.operation)) {
      plan::Branch step = {operand(primitive.operands[0]), lower_region(branch->then_region),
                           lower_region(branch->else_region)};
      step.results = place_results(id, std::max(graph_.region(branch->then_region).results.size(),
                                                graph_.region(branch->else_region).results.size()));
      plan_.add_step(std::move(step), primitive.origins);
    } else if (const auto* repeat = std::get_if<Loop>(&primitive.operation)) {
      lower_loop(id, repeat->body);
    } else if (primitive.op() == Op::ValueAsDim) {
      storage_.place_planned(id);
    }
    for (const Binding& binding : primitive.bindings) {
      const int32_t axis = binding.axis == kScalarValue ? plan::kNone : binding.axis;
      plan_.add_step(plan::BindSymbol{binding.symbol, operand(id).buffer, axis}, primitive.origins);
    }
  }

  std::vector<plan::BufferId> place_results(ValueId tuple, size_t count) {
    std::vector<plan::BufferId> buffers(count, plan::kNone);
    for (const ValueId result : roles_.users[tuple]) {
      const size_t index = std::get<Result>(graph_.at(result).operation).index;
      // A body that always fails has no results, so `count` may fall short.
      buffers.resize(std::max(buffers.size(), index + 1), plan::kNone);
      buffers[index] = storage_.place_planned(result).id;
    }
    return buffers;
  }

  void lower_loop(ValueId id, RegionId body) {
    const Primitive& primitive = graph_.at(id);
    plan::Loop step = {operand(primitive.operands[0]), operand(primitive.operands[1]),
                       operands(std::span(primitive.operands).subspan(2)), lower_region(body)};
    const size_t carried = step.carried.size();
    step.results = place_results(id, std::max(graph_.region(body).results.size(), carried + 1) - 1);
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

  const FusedGraph& fused_;
  const Graph& graph_;
  const Roles& roles_;
  CodeGenerator& generator_;
  std::vector<runtime::ValuePlace>* places_;
  PlanBuilder plan_;
  Storage storage_;
};

}  // namespace

runtime::Executable lower(const FusedGraph& fused, CodeGenerator& generator,
                          std::vector<runtime::ValuePlace>* places) {
  return Lowering(fused, generator, places).run();
}

runtime::Executable lower_to_evaluator(const std::shared_ptr<const Graph>& graph) {
  PlanBuilder plan(graph);
  const Region& root = graph->root();
  plan.add_region([&] {
    const auto buffer_for = [&](ValueId id) {
      return plan.heap_buffer(Type::unranked(graph->at(id).type.dtype)).id;
    };
    std::map<ValueId, plan::BufferId> inputs;
    for (const ValueId input : root.inputs)
      plan.region().inputs.push_back(inputs[input] = buffer_for(input));
    plan::Evaluate step =
        evaluate_step(*graph, plan, run_order(*graph).front(), root.results, [&](ValueId id) {
          const auto* constant = std::get_if<Constant>(&graph->at(id).operation);
          return constant != nullptr ? plan.operand(constant->tensor)
                                     : plan::Operand{inputs.at(id)};
        });
    step.reason = "compiled with -O0";
    for (const ValueId result : root.results) {
      step.results.push_back(buffer_for(result));
      plan.region().results.push_back({step.results.back()});
    }
    plan.add_step(std::move(step), {});
  });
  return plan.finish();
}

}  // namespace onnxc::opt
