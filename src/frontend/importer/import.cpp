#include "frontend/importer/import.h"

#include "base/support/interruption.h"
#include "frontend/importer/importer.h"
#include "frontend/importer/ports.h"
#include "frontend/importer/survey.h"

namespace onnxc::frontend {
namespace {

// Far more than the loops and the trials of any real model take, yet linear in its size.
int64_t definition_budget(int64_t expanded_size) { return (64 * expanded_size) + (1 << 18); }

// `zeros` are symbols of the inputs that are taken to be 0.
std::unique_ptr<Graph> define_once(const onnx::Model& model, const Catalog& catalog,
                                   const ImportOptions& options, ZeroSizes& zero_sizes,
                                   const ZeroSizes::Symbols& zeros = {}) {
  const onnx::Graph& main = model.graph;
  Faults faults;
  const Survey reached = survey(catalog, main.nodes, catalog.opsets(), faults);

  auto graph = std::make_unique<Graph>();
  graph->info().name = main.name;
  const Values inputs = define_inputs(*graph, main, options, faults);
  for (const int symbol : zeros) graph->merge(graph->dims().symbol_dim(symbol), 0);
  DefineContext context = {catalog, definition_budget(reached.expanded_size), zero_sizes};
  const Values outputs =
      Importer(context, *graph, faults).define_main(main, catalog.opsets(), inputs);

  graph->set_results(outputs);
  for (size_t i = 0; i < outputs.size(); ++i)
    graph->info().outputs.push_back(output_port(main.outputs[i], outputs[i].type()));
  return graph;
}

}  // namespace

std::unique_ptr<Graph> import_model(const onnx::Model& model, const ImportOptions& options) {
  const Catalog catalog(model);
  ZeroSizes zero_sizes;
  std::unique_ptr<Graph> graph = define_once(model, catalog, options, zero_sizes);
  for (const ZeroSizes::Symbols& zeros : zero_sizes.begin_trials()) {
    try {
      zero_sizes.trial_succeeded(*define_once(model, catalog, options, zero_sizes, zeros));
    } catch (const Error&) {
      check_interruption();
      zero_sizes.trial_failed();
    }
  }
  if (zero_sizes.end_trials()) return define_once(model, catalog, options, zero_sizes);
  return graph;
}

}  // namespace onnxc::frontend
