// The Importer's walk over a model and its graphs. Its work on one node is in import_node.cpp.
#include "frontend/importer/import.h"

#include <fmt/core.h>

#include <unordered_set>

#include "base/support/interruption.h"
#include "frontend/importer/importer.h"
#include "frontend/importer/node_order.h"

namespace onnxc::frontend {
namespace {

// Far more than the loops and the probes of any real model take, yet linear in its size.
int64_t definition_budget(int64_t expanded_size) { return (64 * expanded_size) + (1 << 18); }

// `zeros` are symbols of the inputs that are taken to be 0.
std::unique_ptr<Graph> import_once(const onnx::Model& model, const Catalog& catalog,
                                   const ImportOptions& options, ZeroSizes& zero_sizes,
                                   const ZeroSizes::Symbols& zeros = {}) {
  const onnx::Graph& main = model.graph;
  ErrorList errors;
  const Survey reached = survey(catalog, main.nodes, catalog.opsets(), errors);

  auto graph = std::make_unique<Graph>();
  graph->info().name = main.name;
  const Values inputs = import_inputs(*graph, main, options, errors);
  for (const int symbol : zeros) graph->merge(graph->dims().symbol_dim(symbol), 0);
  ImportContext context = {catalog, definition_budget(reached.expanded_size), zero_sizes};
  const Values outputs =
      Importer(context, *graph, errors).import_main(main, catalog.opsets(), inputs);

  graph->set_results(outputs);
  for (size_t i = 0; i < outputs.size(); ++i)
    graph->info().outputs.push_back(output_port(main.outputs[i], outputs[i].type()));
  return graph;
}

constexpr int32_t kNoOwner = -1;

// Old exporters list the initializers of a body among its inputs. Those get no value.
Values match_inputs(std::string_view name, const onnx::Graph& body, std::span<const Value> given) {
  if (given.size() == body.inputs.size()) return {given.begin(), given.end()};
  std::unordered_set<std::string_view> initialized;
  for (const onnx::NamedTensor& initializer : body.initializers)
    initialized.insert(initializer.name);
  Values inputs(body.inputs.size());
  size_t taken = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (initialized.contains(body.inputs[i].name)) continue;
    if (taken < given.size()) inputs[i] = given[taken];
    ++taken;
  }
  if (taken == given.size()) return inputs;
  throw Error(Kind::InvalidGraph, fmt::format("the graph in '{}' takes {} inputs, but is given {}",
                                              name, taken, given.size()));
}

}  // namespace

std::unique_ptr<Graph> import_model(const onnx::Model& model, const ImportOptions& options) {
  const Catalog catalog(model);
  ZeroSizes zero_sizes;
  std::unique_ptr<Graph> graph = import_once(model, catalog, options, zero_sizes);
  for (const ZeroSizes::Symbols& zeros : zero_sizes.begin_probes()) {
    try {
      zero_sizes.probe_succeeded(*import_once(model, catalog, options, zero_sizes, zeros));
    } catch (const Error&) {
      check_interruption();
      zero_sizes.probe_failed();
    }
  }
  if (zero_sizes.end_probes()) return import_once(model, catalog, options, zero_sizes);
  return graph;
}

const Scope::Slot* Scope::find(std::string_view name) const {
  for (const Scope* scope = this; scope != nullptr; scope = scope->parent) {
    if (const auto slot = scope->slots.find(name); slot != scope->slots.end()) return &slot->second;
  }
  return nullptr;
}

Values Importer::import_main(const onnx::Graph& main, const Opsets& opsets,
                             std::span<const Value> inputs) {
  try {
    Values outputs = import_graph(main, {.opsets = &opsets}, inputs, {kNoOwner, ""});
    errors_.throw_if_any();
    return outputs;
  } catch (const AlreadyReported&) {
    errors_.throw_if_any();
    ONNXC_UNREACHABLE();
  }
}

Values Importer::import_body(const Site& owner, std::string_view name, const onnx::Graph& body,
                             std::span<const Value> inputs) {
  Scope scope = {
      .parent = &owner.scope, .opsets = owner.scope.opsets, .prefix = owner.scope.prefix};
  return import_graph(body, std::move(scope), match_inputs(name, body, inputs),
                      {owner.record, std::string(name)});
}

Values Importer::call_function(const Site& site, const LocalFunction& function) {
  const onnx::Graph body = instantiate(*function.definition, site.node);
  if (site.operands.size() > body.inputs.size()) {
    throw Error(Kind::InvalidGraph, fmt::format("the function takes {} inputs, but is given {}",
                                                body.inputs.size(), site.operands.size()));
  }
  Values inputs = site.operands;
  inputs.resize(body.inputs.size());
  // A function sees nothing around it, but a graph that is passed to it does.
  Scope scope = {.parent = bodies_of(site.node).empty() ? nullptr : &site.scope,
                 .opsets = &function.opsets,
                 .prefix = source(site.record).name + "/"};
  return import_graph(body, std::move(scope), inputs, {site.record, ""});
}

Values Importer::import_graph(const onnx::Graph& graph, Scope scope, std::span<const Value> inputs,
                              const Place& place) {
  const int64_t earlier_failures = failures_;
  const int32_t first = first_record(graph, scope, place);
  declare_names(graph, scope, inputs, first);
  const NodeOrder order = order_nodes(graph);
  for (const std::vector<int>& cycle : order.cycles) report_cycle(cycle, first);
  for (const int index : order.nodes) {
    check_interruption();
    import_node(graph.nodes[index], scope, first + index);
  }
  Values outputs = find_outputs(graph, scope);
  if (failures_ != earlier_failures) throw AlreadyReported{};
  return outputs;
}

// The records of one graph's nodes lie together, in the file's order.
int32_t Importer::first_record(const onnx::Graph& graph, const Scope& scope, const Place& place) {
  std::vector<NodeRecord>& records = graph_.info().nodes;
  const auto [entry, is_new] =
      first_records_.try_emplace(place, static_cast<int32_t>(records.size()));
  if (is_new) {
    for (const onnx::Node& node : graph.nodes)
      records.push_back({.source = source_of(node, *scope.opsets, scope.prefix)});
  }
  return entry->second;
}

// The outputs of a node count as failed until it is defined, which stops those that follow an
// error.
void Importer::declare_names(const onnx::Graph& graph, Scope& scope, std::span<const Value> inputs,
                             int32_t first) {
  const auto declare = [&](std::string_view name, Scope::Slot slot, const SourceNode& writer) {
    if (name.empty() || scope.slots.try_emplace(name, slot).second) return;
    fail(Kind::InvalidGraph, fmt::format("value '{}' is defined twice", printable(name)), writer);
  };
  for (size_t i = 0; i < inputs.size(); ++i) declare(graph.inputs[i].name, {inputs[i]}, {});
  // Of two initializers with one name, ONNX Runtime takes the later.
  for (auto each = graph.initializers.rbegin(); each != graph.initializers.rend(); ++each) {
    Value& value = scope.slots[each->name].value;
    if (!value) value = constant(graph_, each->tensor);
  }
  for (int i = 0; i < std::ssize(graph.nodes); ++i) {
    for (const std::string& name : graph.nodes[i].outputs)
      declare(name, {.failed = true}, source(first + i));
  }
}

void Importer::report_cycle(std::span<const int> cycle, int32_t first) {
  std::vector<std::string> names;
  for (const int index : cycle) names.push_back(source(first + index).name);
  fail(Kind::InvalidGraph,
       fmt::format("the graph has a cycle\neach of these nodes needs the next, and the last needs "
                   "the first: {}",
                   name_list(names)),
       source(first + cycle.front()));
}

Values Importer::find_outputs(const onnx::Graph& graph, const Scope& scope) {
  Values outputs;
  for (const onnx::ValueInfo& output : graph.outputs) {
    const Scope::Slot* slot = scope.find(output.name);
    if (slot == nullptr || (!slot->value && !slot->failed)) {
      fail(Kind::InvalidGraph, fmt::format("nothing defines output '{}' of graph '{}'",
                                           printable(output.name), printable(graph.name)));
    }
    outputs.push_back(slot == nullptr ? Value() : slot->value);
  }
  return outputs;
}

void Importer::fail(Kind kind, std::string message, const SourceNode& node) {
  ++failures_;
  errors_.add(kind, std::move(message), node);
}

}  // namespace onnxc::frontend
