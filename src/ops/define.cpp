#include "ops/define.h"

#include "ops/definer.h"
#include "ops/ports.h"
#include "ops/survey.h"

namespace onnxc {
namespace {

// Far more than the loops and the trials of any real model take, yet linear in its size.
int64_t definition_budget(int64_t expanded_size) { return (64 * expanded_size) + (1 << 18); }

}  // namespace

std::unique_ptr<Graph> define_operators(const onnx::Model& model, const DefineOptions& options) {
  const onnx::Graph& main = model.graph;
  const Catalog catalog(model);
  Faults faults;
  const Survey reached = survey(catalog, main.nodes, catalog.opsets(), faults);

  auto graph = std::make_unique<Graph>();
  graph->info().name = main.name;
  const Values inputs = define_inputs(*graph, main, options, faults);
  DefineContext context = {catalog, definition_budget(reached.expanded_size)};
  const Values outputs =
      Definer(context, *graph, faults).define_main(main, catalog.opsets(), inputs);

  graph->set_results(outputs);
  for (size_t i = 0; i < outputs.size(); ++i)
    graph->info().outputs.push_back(output_port(main.outputs[i], outputs[i].type()));
  return graph;
}

}  // namespace onnxc
