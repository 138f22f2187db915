#include "api/tune/judge.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "base/support/text.h"

namespace onnxc::api::tuning {
namespace {

// One in 44 judgements would pass a map that is just over its budget, and there are at most three.
constexpr double kStandardErrors = 2;
// The search aims lower, so that its choice seldom fails that judgement.
constexpr double kSearchErrors = 2.6;
constexpr size_t kEnoughToSearch = 128;  // Of samples, unless misses are counted.
constexpr size_t kLeastToGiveUp = 24;

[[noreturn]] void refuse(Kind kind, std::string message, std::string advice) {
  throw Error({.kind = kind, .message = std::move(message), .advice = std::move(advice)});
}

bool has_nan(const RuntimeValue& value) {
  return why_unsuited(Metric::Relative, value).empty() &&
         !std::isfinite(compare(Metric::Relative, value, value).error);
}

bool are_alike(const Outputs& a, const Outputs& b) {
  return std::ranges::equal(a, b, {}, tensors_of, tensors_of);
}

// Whether a choice, such as a sort or a threshold, lies between it and the layers.
bool follows_choice(Value output) {
  std::vector<bool> is_seen(output.graph().size());
  std::vector<Value> work = {output};
  while (!work.empty()) {
    const Value value = work.back();
    work.pop_back();
    if (is_seen[value.id()] || is_contraction(value.op()) || value.is_constant()) continue;
    is_seen[value.id()] = true;
    if (value.op() == Op::ArgReduce || value.op() == Op::LibraryCall) return true;
    std::ranges::copy(value.operands(), std::back_inserter(work));
  }
  return false;
}

}  // namespace

Judge::Judge(Workbench& workbench, Graph& graph, std::vector<Sample> samples,
             const Request& request)
    : request_(request), samples_(std::move(samples)) {
  choose_outputs(workbench.plan());
  keep_references(workbench);
  choose_metrics(graph, workbench.plan());
  searched_ = samples_.size() / 2;
  if (std::ranges::count(criteria_, Metric::Top1, &Criterion::metric) == 0)
    searched_ = std::min(searched_, kEnoughToSearch);
  check_decisions();
  put_away_held_out();
}

// They are needed only at the end, and would crowd the compiles until then.
void Judge::put_away_held_out() {
  for (Sample& sample : std::span(samples_).subspan(searched_)) {
    std::vector<RuntimeValue> given;
    for (std::optional<RuntimeValue>& input : sample.inputs)
      if (input) given.push_back(std::exchange(*input, {}));
    held_out_inputs_.add(given);
  }
}

Sample Judge::held_out_sample(size_t index) const {
  Sample sample = samples_[searched_ + index];
  std::vector<RuntimeValue> given = held_out_inputs_.at(index);
  auto next = given.begin();
  for (std::optional<RuntimeValue>& input : sample.inputs)
    if (input) input = std::move(*next++);
  return sample;
}

void Judge::choose_outputs(const plan::Plan& plan) {
  std::vector<std::string> all;
  for (const plan::Port& port : plan.outputs) all.push_back(port.name);
  for (const std::string& name : request_.outputs) {
    if (std::ranges::count(all, name) == 0) {
      refuse(Kind::BadArgument, fmt::format("the model has no output named '{}'", name),
             fmt::format("It has {}.", name_list(all)));
    }
  }
  for (size_t i = 0; i < all.size(); ++i) {
    if (!request_.outputs.empty() && std::ranges::count(request_.outputs, all[i]) == 0) continue;
    outputs_.push_back(i);
    names_.push_back(all[i]);
  }
}

Outputs Judge::judged_among(const Outputs& outputs) const {
  Outputs judged;
  for (const size_t output : outputs_) judged.push_back(outputs[output]);
  return judged;
}

void Judge::keep_references(Workbench& workbench) {
  Outputs first;
  bool all_are_alike = true;
  workbench.run(samples_, [&](size_t sample, const Outputs& outputs) {
    const Outputs judged = judged_among(outputs);
    if (const auto bad = std::ranges::find_if(judged, has_nan); bad != judged.end()) {
      refuse(Kind::BadInput,
             fmt::format("for {}, the float32 model's output '{}' is not finite",
                         samples_[sample].source, names_[bad - judged.begin()]),
             "Leave that sample out, or name the outputs to judge.");
    }
    if (sample == 0) first = judged;
    all_are_alike = all_are_alike && are_alike(first, judged);
    references_.add(judged);
    return true;
  });
  if (!all_are_alike) return;
  refuse(Kind::BadInput,
         fmt::format("the model's outputs are all alike for the {} samples, so they show no loss",
                     samples_.size()),
         "Give real inputs, prepared as in production. A detector needs something to find.");
}

void Judge::choose_metrics(Graph& graph, const plan::Plan& plan) {
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const Value output = graph.value(graph.root().results[outputs_[i]]);
    RuntimeValue example = references_.at(0)[i];
    for (size_t sample = 1; sample < samples_.size(); ++sample) {
      if (!example.is_tensor() || example.tensor().size() != 0) break;
      example = references_.at(sample)[i];
    }
    const Metric picked = pick_metric(names_[i], output, example);
    const Metric metric = request_.function ? Metric::Custom : request_.metric.value_or(picked);
    if (const std::string why = why_unsuited(metric, example); !request_.function && !why.empty()) {
      refuse(Kind::BadArgument,
             fmt::format("the metric {} does not suit output '{}': {}", name_of(metric), names_[i],
                         why),
             "Name another metric, or the outputs to judge.");
    }
    const bool is_smooth = (picked == Metric::Cosine || picked == Metric::Relative) &&
                           plan.outputs[outputs_[i]].containers.empty() && !follows_choice(output);
    criteria_.push_back({i, metric, is_smooth});
  }
}

std::vector<size_t> Judge::smooth_outputs() const {
  return std::ranges::all_of(criteria_, &Criterion::is_smooth) ? outputs_ : std::vector<size_t>();
}

// Even with no miss at all, few decisions cannot show that misses are rare.
void Judge::check_decisions() const {
  for (const auto& [output, metric, is_smooth] : criteria_) {
    if (metric != Metric::Top1) continue;
    std::vector<Tally> tallies;
    double decisions = 0;
    for (size_t sample = searched_; sample < samples_.size(); ++sample) {
      const RuntimeValue reference = references_.at(sample)[output];
      decisions += tallies.emplace_back(compare(metric, reference, reference)).weight;
    }
    const double shortfall =
        loss_bound(metric, tallies, kStandardErrors, tallies.size()) / request_.max_loss;
    if (shortfall <= 1) continue;
    refuse(
        Kind::BadInput,
        fmt::format("too few samples to judge a top-1 loss of {} on '{}': that needs {} held-out "
                    "decisions, and there are {}",
                    percent(request_.max_loss), names_[output], std::ceil(shortfall * decisions),
                    decisions),
        fmt::format("Give {} samples or more, allow a loss of {}, or judge scores by their "
                    "divergence, which needs few.",
                    2 * std::ceil(shortfall * static_cast<double>(tallies.size())),
                    percent(1.05 * shortfall * request_.max_loss)));
  }
}

Verdict Judge::assess(Workbench& workbench, bool is_held_out) const {
  const size_t count = request_.function ? 1 : criteria_.size();
  std::vector<std::vector<Tally>> tallies(count);
  std::vector<std::vector<Tally>> misses(count);
  const auto misses_clearly = [&](size_t i) {
    const Metric metric = criteria_[i].metric;
    const double loss = loss_of(metric, tallies[i]);
    const double margin = loss_bound(metric, tallies[i], kStandardErrors, tallies[i].size()) - loss;
    return std::isinf(loss) || loss - margin > request_.max_loss;
  };
  const size_t held_out = samples_.size() - searched_;
  const auto fetch = [&](size_t i) { return is_held_out ? held_out_sample(i) : samples_[i]; };
  workbench.run(is_held_out ? held_out : searched_, fetch, [&](size_t sample, const Outputs& all) {
    const Outputs reference = references_.at(sample + (is_held_out ? searched_ : 0));
    const Outputs tuned = judged_among(all);
    bool goes_on = true;
    for (size_t i = 0; i < count; ++i) {
      const Metric metric = criteria_[i].metric;
      if (metric == Metric::Custom) {
        const double loss = request_.function(names_, reference, tuned);
        tallies[i].push_back(
            {std::isnan(loss) ? std::numeric_limits<double>::infinity() : loss, 1});
      } else {
        tallies[i].push_back(compare(metric, reference[i], tuned[i]));
      }
      if (metric == Metric::Divergence)
        misses[i].push_back(compare(Metric::Top1, reference[i], tuned[i]));
      if (!is_held_out && sample + 1 >= kLeastToGiveUp && misses_clearly(i)) goes_on = false;
    }
    return goes_on;
  });

  Verdict verdict = {.samples = tallies.front().size()};
  for (size_t i = 0; i < count; ++i) {
    const Metric metric = criteria_[i].metric;
    OutputLoss& each =
        verdict.outputs.emplace_back(metric == Metric::Custom ? join(names_, ", ") : names_[i],
                                     metric, loss_of(metric, tallies[i]));
    each.bound = loss_bound(metric, tallies[i], kStandardErrors, held_out);
    // Where misses are counted, the limit for none at all may be the whole budget.
    if (!is_held_out && each.loss != 0)
      each.bound = loss_bound(metric, tallies[i], kSearchErrors, held_out);
    if (metric == Metric::Divergence) each.top1_agreement = 1 - loss_of(Metric::Top1, misses[i]);
  }
  return verdict;
}

}  // namespace onnxc::api::tuning
