#include "api/tune/statistics.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "ir/builder.h"

namespace onnxc::api::tuning {
namespace {

constexpr int64_t kRowsOfASample = 4;
constexpr size_t kRowsKept = 64;

// The number of rows, the sums, the sums of squares, and then some rows or the two extremes.
std::vector<Value> probes_of(const Layer& layer) {
  const Value x = layer.input();
  Graph& graph = x.graph();
  Axes others;
  Dim rows = 1;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis == layer.channel_axis()) continue;
    others.push_back(axis);
    rows = rows * x.dim(axis);
  }
  std::vector<Value> probes = {dim_value(graph, rows), reduce(Combiner::Add, x, others),
                               reduce(Combiner::Add, binary(BinaryOp::Multiply, x, x), others)};
  if (layer.kind == Layer::Kind::Convolution) {
    probes.push_back(reduce(Combiner::Max, x, others));
    probes.push_back(reduce(Combiner::Min, x, others));
  } else {
    probes.push_back(slice(reshape(x, {rows, x.dim(-1)}), 0, 0, min(rows, kRowsOfASample),
                           max((rows - 1) / (kRowsOfASample - 1), 1)));
  }
  return probes;
}

void add(std::vector<double>& sums, const Tensor& terms) {
  sums.resize(terms.size());
  double* sum = sums.data();
  const float* term = terms.elements<float>().data();
  for (int64_t c = 0, count = terms.size(); c < count; ++c) sum[c] += term[c];
}

void add(Extremes& extremes, const Tensor& values, float sign) {
  for (std::vector<double>* each : {&extremes.sums, &extremes.squares, &extremes.most})
    each->resize(values.size());
  double overall = 0;
  size_t channel = 0;
  for (const float value : values.elements<float>()) {
    const double x = std::max(sign * value, 0.0F);
    extremes.sums[channel] += x;
    extremes.squares[channel] += x * x;
    extremes.most[channel] = std::max(extremes.most[channel], x);
    overall = std::max(overall, x);
    ++channel;
  }
  if (overall > extremes.overall) extremes.samples_at_overall = 0;
  if (overall >= extremes.overall) ++extremes.samples_at_overall;
  extremes.overall = std::max(extremes.overall, overall);
}

void add(Statistics& statistics, Layer::Kind kind, std::span<const RuntimeValue> probes) {
  const int64_t rows = probes[0].tensor().to_integers().front();
  if (rows == 0) return;
  statistics.samples += 1;
  statistics.rows += rows;
  add(statistics.sums, probes[1].tensor());
  add(statistics.squares, probes[2].tensor());
  if (kind == Layer::Kind::Convolution) {
    add(statistics.above, probes[3].tensor(), 1);
    add(statistics.below, probes[4].tensor(), -1);
  } else if (statistics.some_rows.size() < kRowsKept * statistics.sums.size()) {
    const std::span<const float> some = probes[3].tensor().elements<float>();
    statistics.some_rows.insert(statistics.some_rows.end(), some.begin(), some.end());
  }
}

}  // namespace

std::vector<Statistics> gather_statistics(Workbench& workbench, std::span<const Group> groups,
                                          std::span<const Sample> samples) {
  const std::shared_ptr<Graph> graph = workbench.import();
  const std::vector<Layer> layers = opt::find_layers(*graph);
  std::vector<Value> results;
  std::vector<std::pair<size_t, size_t>> watched;  // A group, and where its probes start.
  for (size_t i = 0; i < groups.size(); ++i) {
    const Layer& layer = layers[groups[i].layers[0]];
    if (layer.input().primitive().region != kRootRegion || !layer.has_weights() ||
        !why_impossible(layer, Precision::Int8).empty())
      continue;
    watched.emplace_back(i, results.size());
    graph->set_origins(layer.input().primitive().origins);
    std::ranges::copy(probes_of(layer), std::back_inserter(results));
  }
  std::vector<Statistics> statistics(groups.size());
  if (watched.empty()) return statistics;
  graph->set_results(results);
  graph->info().outputs.clear();
  for (size_t i = 0; i < results.size(); ++i)
    graph->info().outputs.push_back({fmt::format("{}", i)});

  workbench.load_probe(graph);
  workbench.run(samples, [&](size_t, const Outputs& outputs) {
    for (const auto& [group, first] : watched)
      add(statistics[group], groups[group].kind, std::span(outputs).subspan(first));
    return true;
  });
  return statistics;
}

}  // namespace onnxc::api::tuning
