#include "api/tune/harms.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <optional>
#include <utility>

#include "api/tune/calibration.h"
#include "api/tune/metrics.h"
#include "api/tune/stored_values.h"
#include "ir/builder.h"
#include "opt/passes/copier.h"
#include "opt/passes/rules.h"
#include "opt/precision/apply.h"
#include "opt/precision/rounded_inputs.h"

namespace onnxc::api::tuning {
namespace {

constexpr size_t kMostSwitches = 128;  // Beyond them, neighbours share one.
constexpr double kSecondsOfPlainRuns = 20;
constexpr size_t kLeastSamplesForEach = 2;
constexpr size_t kMostSamplesForEach = 16;
constexpr double kWorstHarm = 1;

// Rounds the layers of a group, or the input of that group for its other readers.
struct Switch {
  size_t group = 0;
  bool shares = false;
  int64_t number = 0;
};

Precision roughest(const Group& group) { return group.ladder.front().format.precision; }

std::vector<Switch> switches_of(std::span<const Group> groups) {
  std::vector<Switch> switches;
  for (size_t i = 0; i < groups.size(); ++i) {
    if (groups[i].ladder.size() == 1 || groups[i].kind == Layer::Kind::Attention) continue;
    switches.push_back({i});
    if (groups[i].ladder.front().format.is_shared) switches.push_back({i, true});
  }
  const size_t neighbours = (switches.size() + kMostSwitches - 1) / kMostSwitches;
  for (size_t i = 0; i < switches.size(); ++i) switches[i].number = i / neighbours;
  return switches;
}

// Makes the watched values the graph's only results.
void watch(Graph& graph, std::span<const Layer> layers, std::span<const size_t> outputs) {
  std::vector<Value> watched;
  for (const size_t output : outputs) watched.push_back(graph.value(graph.root().results[output]));
  for (const Layer& layer : layers)
    if (outputs.empty() && layer.is_last && layer.contraction.primitive().region == kRootRegion)
      watched.push_back(layer.contraction);
  if (watched.empty()) return;
  graph.set_results(watched);
  graph.info().outputs.clear();
  for (size_t i = 0; i < watched.size(); ++i)
    graph.info().outputs.push_back({fmt::format("{}", i)});
}

class Switchboard final : private opt::Copier {
 public:
  Switchboard(Graph& graph, std::span<const Layer> layers, std::span<const Group> groups,
              std::span<const Switch> switches)
      : Copier(graph), groups_(groups) {
    for (const Switch& each : switches) {
      const std::vector<size_t>& members = groups[each.group].layers;
      if (each.shares) by_input_.emplace(layers[members[0]].input().id(), each);
      for (const size_t layer : members)
        if (!each.shares)
          by_contraction_.emplace(layers[layer].contraction.id(), std::pair(each, layers[layer]));
    }
    const int64_t count = switches.back().number + 1;
    switches_ = input(*target, "switches", {DType::Bool, {count}});
    target->info().inputs.insert(target->info().inputs.begin(), {"switches"});
  }

  std::shared_ptr<Graph> build() {
    copy_graph();
    return apply_precisions(*target, twins_, precisions_);
  }

 private:
  void visit(ValueId id) override {
    const auto found = by_contraction_.find(id);
    if (found == by_contraction_.end()) {
      copy(id);
    } else {
      add_twins(id, found->second.first, found->second.second);
    }
    const auto shared = by_input_.find(id);
    if (shared == by_input_.end()) return;
    const opt::Calibration& calibration = *groups_[shared->second.group].calibration;
    const Value x = exact_[id] = copies[id];
    const opt::RoundedInput rounded = round_statically(x, 1, calibration);
    copies[id] = pick(shared->second, restore(rounded, 1, calibration), x);
  }

  void add_twins(ValueId id, const Switch& control, Layer twin) {
    const ValueId operand = source.at(id).operands[0];
    const Value switched = copies[operand];
    if (exact_.contains(operand)) copies[operand] = exact_[operand];
    copy(id);
    copies[operand] = switched;
    // Any other compute type keeps it apart from the original, until it is given its own.
    const Value exact = copies[id];
    twin.contraction =
        opt::make(exact, opt::with_compute_type(exact, ComputeType::Tf32), exact.operands());
    const Group& group = groups_[control.group];
    precisions_.push_back({twin.name, roughest(group), group.calibration});
    copies[id] = pick(control, twins_.emplace_back(std::move(twin)).contraction, exact);
  }

  Value pick(const Switch& control, Value rounded, Value exact) {
    return select(reshape(slice(switches_, 0, control.number, 1), {}), rounded, exact);
  }

  std::span<const Group> groups_;
  std::map<ValueId, std::pair<Switch, Layer>> by_contraction_;
  std::map<ValueId, Switch> by_input_;
  std::map<ValueId, Value> exact_;  // Of the inputs that are switched.
  Value switches_;
  std::vector<Layer> twins_;
  std::vector<opt::LayerPrecision> precisions_;
};

// Sums the errors of runs against the first, exact run of each sample.
class Errors {
 public:
  void add(const Outputs& exact, const Outputs& rounded) {
    tallies_.resize(exact.size());
    for (size_t i = 0; i < exact.size(); ++i)
      if (why_unsuited(Metric::Relative, exact[i]).empty())
        tallies_[i].push_back(compare(Metric::Relative, exact[i], rounded[i]));
  }

  double harm() const {
    double sum = 0;
    for (const std::vector<Tally>& each : tallies_)
      sum += std::pow(loss_of(Metric::Relative, each), 2);
    return sum < kWorstHarm ? sum : kWorstHarm;
  }

 private:
  std::vector<std::vector<Tally>> tallies_;  // For each watched value.
};

struct Study {
  std::span<Group> groups;
  Workbench& workbench;
  std::span<const Sample> samples;
  std::span<const size_t> smooth_outputs;
};

std::vector<Errors> flip_each(const Study& study, std::span<const Switch> switches,
                              const std::function<void(double)>& progress) {
  const std::shared_ptr<Graph> graph = study.workbench.import();
  const std::vector<Layer> layers = opt::find_layers(*graph);
  watch(*graph, layers, study.smooth_outputs);
  study.workbench.load_probe(Switchboard(*graph, layers, study.groups, switches).build());

  const int64_t count = switches.back().number + 1;
  std::vector<Errors> errors(count);
  for (size_t i = 0; i < study.samples.size(); ++i) {
    progress(static_cast<double>(i) / static_cast<double>(study.samples.size()));
    std::vector<Sample> runs(count + 1, study.samples[i]);
    for (int64_t run = 0; run <= count; ++run) {
      std::vector<int64_t> positions(count);
      if (run > 0) positions[run - 1] = 1;
      runs[run].inputs.emplace(runs[run].inputs.begin(),
                               Tensor::of_integers(DType::Bool, {count}, positions));
    }
    Outputs exact;
    study.workbench.run(runs, [&](size_t run, const Outputs& outputs) {
      run == 0 ? void(exact = outputs) : errors[run - 1].add(exact, outputs);
      return true;
    });
  }
  return errors;
}

// A switch would keep an attention from fusing. So all first matmuls are rounded at once, and share
// the harm, and then all second ones. Gives the harm of one of each.
std::array<double, 2> harms_of_attention(const Study& study) {
  const auto run = [&](const Choice& choice, const Workbench::Take& take) {
    const std::shared_ptr<Graph> graph = study.workbench.import();
    const std::vector<Layer> layers = opt::find_layers(*graph);
    watch(*graph, layers, study.smooth_outputs);
    study.workbench.load_probe(
        apply_precisions(*graph, layers, precisions_of(choice, study.groups, layers)));
    study.workbench.run(study.samples, take);
  };
  std::array<double, 2> harms = {};
  std::optional<StoredValues> exact;
  for (const bool is_second : {false, true}) {
    Choice choice;
    int count = 0;
    for (const Group& group : study.groups) {
      const bool is_rounded = group.kind == Layer::Kind::Attention &&
                              group.ends_attention == is_second &&
                              multiplies_bytes(roughest(group));
      choice.push_back({is_rounded ? roughest(group) : Precision::F32});
      count += is_rounded ? 1 : 0;
    }
    if (count == 0) continue;
    if (!exact) {
      exact.emplace();
      run(Choice(choice.size()), [&](size_t, const Outputs& outputs) {
        exact->add(outputs);
        return true;
      });
    }
    Errors errors;
    run(choice, [&](size_t sample, const Outputs& outputs) {
      errors.add(exact->at(sample), outputs);
      return true;
    });
    harms[is_second ? 1 : 0] = errors.harm() / count;
  }
  return harms;
}

void set_harms(Group& group, double harm_of_roughest) {
  for (Rung& rung : group.ladder) {
    rung.harm = harm_of_roughest * relative_error(group, rung.format.precision) /
                relative_error(group, roughest(group));
  }
}

}  // namespace

void measure_harms(std::span<Group> groups, Workbench& workbench, std::span<const Sample> samples,
                   std::span<const size_t> smooth_outputs, double seconds_of_a_run,
                   const std::function<void(double)>& progress) {
  const std::vector<Switch> switches = switches_of(groups);
  const double runs = std::min(switches.size(), kMostSwitches) + 1;
  const auto count = static_cast<size_t>(std::clamp<double>(
      kSecondsOfPlainRuns / (runs * seconds_of_a_run), kLeastSamplesForEach, kMostSamplesForEach));
  const Study study = {groups, workbench, samples.first(std::min(count, samples.size())),
                       smooth_outputs};

  double all_harms = 0;
  if (!switches.empty()) {
    const std::vector<Errors> errors = flip_each(study, switches, progress);
    for (const Switch& each : switches) {
      const double harm = errors[each.number].harm() / static_cast<double>(std::ranges::count(
                                                           switches, each.number, &Switch::number));
      each.shares ? void(groups[each.group].ladder.front().harm += harm)
                  : set_harms(groups[each.group], harm);
      all_harms += harm;
    }
  }
  // What was not measured, or did nothing to these few samples, still does a little harm.
  const double little = std::max(0.01 * all_harms / std::ssize(groups), 1e-20);
  const std::array<double, 2> of_attention = harms_of_attention(study);
  for (Group& group : groups) {
    if (group.ladder.size() == 1) continue;
    if (group.kind == Layer::Kind::Attention)
      set_harms(group, multiplies_bytes(roughest(group))
                           ? of_attention[group.ends_attention ? 1 : 0]
                           : 4 * little);
    for (Rung& rung : group.ladder)
      rung.harm += little * relative_error(group, rung.format.precision);
  }
}

}  // namespace onnxc::api::tuning
