#include "tools/cli/precision_reports.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <map>
#include <utility>

#include "api/compile/precision_choice.h"
#include "base/support/text.h"
#include "opt/precision/clipping.h"
#include "tools/cli/console.h"

namespace onnxc::tools::cli {
namespace {

// The compile that comes with these reports gives the warnings.
api::CompileOptions without_warnings(const api::Model& model) {
  api::CompileOptions options = model.options().compile;
  options.warn = nullptr;
  return options;
}

}  // namespace

std::vector<opt::LayerPrecision> precisions_of(const api::Model& model) {
  const api::CompileOptions options = without_warnings(model);
  if (options.precision == Precision::F32 && !options.precision_map) return {};
  const auto graph = api::graph_with_layers(model.source().model, options);
  return api::choose_precisions(opt::find_layers(*graph), options);
}

std::string describe_precisions(std::span<const opt::LayerPrecision> precisions) {
  if (precisions.empty()) return {};
  std::map<std::pair<Precision, std::string>, std::vector<std::string>> groups;
  for (const opt::LayerPrecision& each : precisions)
    groups[{each.precision, each.why}].push_back(each.layer);
  Table rows;
  for (const auto& [key, layers] : groups) {
    const auto& [precision, why] = key;
    rows.push_back({std::string(name_of(precision)), count_of(layers.size(), "layer"),
                    name_list(layers) + (why.empty() ? "" : ": " + why)});
  }
  return "\nPrecision\n" + format_table(rows, "<><");
}

std::string describe_clipping(const api::Model& model, const GivenInputs& inputs) {
  constexpr size_t kMaxRows = 10;
  api::CompileOptions options = without_warnings(model);
  for (const onnx::NamedTensor& initializer : model.source().model.graph.initializers)
    if (inputs.contains(initializer.name)) options.import.kept_inputs.push_back(initializer.name);
  std::shared_ptr<Graph> graph = api::graph_with_layers(model.source().model, options);
  const std::vector<opt::Layer> layers = opt::find_layers(*graph);
  opt::output_clipped_shares(*graph, layers, api::choose_precisions(layers, options));
  const size_t count = graph->info().outputs.size();
  if (count == 0) return "No clipping: the map has no static range outside of loops and branches\n";

  const api::Session session(api::load_program(api::compile(std::move(graph), {}).executable),
                             {.threads = model.options().run.threads});
  const std::vector<RuntimeValue> shares = session.run(in_plan_order(session.plan(), inputs));
  std::vector<std::pair<double, std::string>> clipped;
  for (size_t i = 0; i < count; ++i)
    if (const double share = shares[i].tensor().to_floats().front(); share > 0)
      clipped.emplace_back(share, session.plan().outputs[i].name);
  std::ranges::sort(clipped, std::greater());
  Table rows;
  for (const auto& [share, layer] : std::span(clipped).first(std::min(kMaxRows, clipped.size())))
    rows.push_back({fmt::format("{:.3g}%", 100 * share), "of the input of '" + layer + "'"});
  return fmt::format("Clipping in {} of {} with a static range\n{}", clipped.size(),
                     count_of(count, "layer"), format_table(rows, "><"));
}

}  // namespace onnxc::tools::cli
