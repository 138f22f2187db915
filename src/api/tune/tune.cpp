#include "api/tune/tune.h"

#include <fmt/core.h>

#include <cmath>
#include <iterator>
#include <limits>
#include <map>
#include <set>
#include <utility>

#include "api/compile/precision_file.h"
#include "api/compile/qdq/qdq.h"
#include "api/tune/calibration.h"
#include "api/tune/harms.h"
#include "api/tune/judge.h"
#include "api/tune/path.h"
#include "api/tune/speeds.h"
#include "base/support/fp_mode_and_stack.h"
#include "base/support/text.h"
#include "frontend/onnx/watched_files.h"
#include "ir/walk.h"
#include "opt/precision/presets.h"

namespace onnxc::api::tuning {
namespace {

constexpr double kLeastSpeedup = 1.02;
constexpr int kMostTrials = 7;
constexpr int kMostJudgements = 3;  // With more, the held-out samples would steer the search.

// Each float input's range over the samples, widened by its own span on each side.
std::map<std::string, opt::Interval> limits_of(std::span<const Sample> samples,
                                               const plan::Plan& plan) {
  std::map<std::string, opt::Interval> limits;
  for (size_t i = 0; i < plan.inputs.size(); ++i) {
    const plan::Port& port = plan.inputs[i];
    if (!is_float(port.dtype) || !port.containers.empty()) continue;
    double least = std::numeric_limits<double>::infinity();
    double most = -least;
    for (const Sample& sample : samples) {
      if (!sample.inputs[i]) continue;
      const std::vector<double> values = sample.inputs[i]->tensor().to_floats();
      for (const double *x = values.data(), *end = x + values.size(); x != end; ++x) {
        if (*x < least) least = *x;
        if (*x > most) most = *x;
      }
    }
    // An input that never varied says nothing of its range, and a mask has none.
    const double span = most - least;
    const double size = std::abs(least) + std::abs(most);
    const double margin = std::max({span, 1e-3 * size, 1e-30});  // More than shortening takes.
    if (span > 0 && size + margin < 1e37)
      limits[port.name] = {shortened(least - margin, 4), shortened(most + margin, 4)};
  }
  return limits;
}

// The names of the inputs that some of `values` follow from.
std::set<std::string> inputs_behind(const Graph& graph, std::vector<ValueId> values) {
  std::vector<bool> is_seen(graph.size());
  while (!values.empty()) {
    const ValueId id = values.back();
    values.pop_back();
    if (is_seen[id]) continue;
    is_seen[id] = true;
    std::ranges::copy(graph.at(id).operands, std::back_inserter(values));
    for (const RegionId region : regions_of(graph.at(id)))
      std::ranges::copy(graph.region(region).results, std::back_inserter(values));
  }
  std::set<std::string> names;
  for (size_t i = 0; i < graph.info().inputs.size(); ++i)
    if (is_seen[graph.root().inputs[i]]) names.insert(graph.info().inputs[i].name);
  return names;
}

class Search {
 public:
  Search(const onnx::ModelFiles& source, const Options& options, const Request& request)
      : request_(request), workbench_(source, options), digest_(model_digest(source)) {
    if (request.is_for_qdq) unwritable_ = unwritable_layers(source.model, options.compile);
  }

  Result run(std::vector<Feed> feeds) {
    study_plain_model(std::move(feeds));
    calibrate_groups();
    build_ladders(groups_, layers_, workbench_, plain_, [&](const Choice& choice) {
      if (loaded_ != choice) say(fmt::format("timing {}", describe(choice)));
      return load(choice);
    });
    const Choice fastest = fastest_choice(groups_);
    if (fastest == Choice(groups_.size())) fail_to_gain();
    // Most models need no more than this.
    Trial last = attempt(fastest, false);
    if (is_within_budget(last)) last = attempt(fastest, true);
    if (is_within_budget(last)) return conclude(fastest);

    int quarters = 0;
    measure_harms(groups_, workbench_, judge_->search_samples(), judge_->smooth_outputs(),
                  workbench_.plain_seconds(), [&](double done) {
                    if (4 * done < quarters) return;
                    quarters = static_cast<int>(4 * done) + 1;
                    say(fmt::format("measuring each layer's harm: {:.0f}%", 100 * done));
                  });
    loaded_.reset();
    path_ = lay_path(groups_);
    int judgements = last.is_held_out ? 1 : 0;
    size_t stop = last.is_held_out ? retreat(0, last) : bisect(last);
    for (; judgements < kMostJudgements && stop + 1 < path_.size(); ++judgements) {
      last = attempt(path_[stop].choice, true);
      if (is_within_budget(last)) return conclude(path_[stop].choice);
      stop = retreat(stop, last);
    }
    fail_to_meet_budget();
  }

 private:
  void say(const std::string& line) const {
    if (request_.progress) request_.progress(line);
  }

  void study_plain_model(std::vector<Feed> feeds) {
    say("compiling the float32 model");
    graph_ = workbench_.import();
    layers_ = opt::find_layers(*graph_);
    groups_ = find_groups(*graph_, layers_);
    fix_unwritable_groups();
    if (layers_.empty()) {
      throw Error({.kind = Kind::LimitExceeded,
                   .message = "the model has no matmul or convolution of floats to tune",
                   .advice = "Run it as it is."});
    }
    workbench_.load(nullptr);
    std::vector<Sample> samples = prepare_samples(std::move(feeds), workbench_.plan());
    limits_ = limits_of(samples, workbench_.plan());
    say(fmt::format("running it on {} samples", samples.size()));
    judge_.emplace(workbench_, *graph_, std::move(samples), request_);

    std::vector<Sample> by_size(judge_->search_samples().begin(), judge_->search_samples().end());
    std::ranges::sort(by_size, {}, element_count_of);
    typical_ = by_size[by_size.size() / 2];
    plain_ = workbench_.time(typical_);
    result_ = {.max_loss = request_.max_loss,
               .target = workbench_.target().name,
               .threads = workbench_.threads(),
               .search_samples = by_size.size(),
               .plain_bytes = workbench_.program_bytes()};
  }

  void fix_unwritable_groups() {
    for (Group& group : groups_) {
      for (const size_t layer : group.layers)
        if (const auto why = unwritable_.find(layers_[layer].name); why != unwritable_.end())
          group.why_fixed = "QDQ cannot say how it rounds, since " + why->second;
    }
  }

  void calibrate_groups() {
    say(fmt::format("calibrating {} on {} samples", count_of(layers_.size(), "layer"),
                    result_.search_samples));
    const std::vector<Statistics> statistics =
        gather_statistics(workbench_, groups_, judge_->search_samples());
    for (size_t i = 0; i < groups_.size(); ++i)
      calibrate(groups_[i], layers_, statistics[i], opt::fastest_bytes(workbench_.target()));
  }

  std::optional<double> speedup_of(const Timing& timing) const {
    return workbench_.runs_target() ? std::optional(1 / timing.time) : std::nullopt;
  }

  opt::PrecisionMap map_of(const Choice& choice) const {
    opt::PrecisionMap map = {digest_, precisions_of(choice, groups_, layers_)};
    std::vector<ValueId> clipped;
    for (size_t i = 0; i < layers_.size(); ++i)
      if (const auto& input = map.layers[i].input; input && input->range)
        clipped.push_back(layers_[i].input().id());
    for (const std::string& name : inputs_behind(*graph_, std::move(clipped)))
      if (limits_.contains(name)) map.input_limits[name] = limits_.at(name);
    return map;
  }

  std::string describe(const Choice& choice) const {
    std::map<Precision, size_t> counts;
    for (size_t i = 0; i < groups_.size(); ++i)
      counts[choice[i].precision] += groups_[i].layers.size();
    std::vector<std::string> parts;
    for (const auto& [precision, count] : counts)
      parts.insert(parts.begin(), fmt::format("{} {}", count, name_of(precision)));
    const auto shared = std::ranges::count(choice, true, &Format::is_shared);
    if (shared != 0) parts.push_back(count_of(shared, "rounded residual"));
    return join(parts, ", ");
  }

  const Timing& load(const Choice& choice) {
    if (loaded_ != choice) {
      workbench_.load(std::make_shared<const opt::PrecisionMap>(map_of(choice)));
      loaded_ = choice;
      if (workbench_.runs_target()) timing_ = workbench_.time(typical_);
    }
    return timing_;
  }

  Trial attempt(const Choice& choice, bool is_held_out) {
    Trial trial = {.speedup = speedup_of(load(choice)),
                   .bytes = workbench_.program_bytes(),
                   .is_held_out = is_held_out};
    for (size_t i = 0; i < groups_.size(); ++i)
      if (has_integer_weights(choice[i].precision))
        trial.integer_layers += groups_[i].layers.size();
    trial.verdict = is_held_out ? judge_->judge(workbench_) : judge_->try_out(workbench_);
    const OutputLoss& worst = trial.verdict.worst();
    say(fmt::format("{} {}: {}{} loss {}, at most {}{}", is_held_out ? "judged" : "tried",
                    describe(choice),
                    trial.speedup ? fmt::format("{:.2f} times as fast, ", *trial.speedup) : "",
                    name_of(worst.metric), percent(worst.loss), percent(worst.bound),
                    is_within_budget(trial) ? "" : ": too much"));
    return result_.trials.emplace_back(std::move(trial));
  }

  bool is_within_budget(const Trial& trial) const {
    return trial.verdict.worst().bound <= request_.max_loss;
  }

  // The first stop whose loss should be within a share of the budget, going by a trial at another.
  size_t predict(size_t stop, const Trial& trial, double share) const {
    constexpr double kLeastStep = 0.01;
    const OutputLoss& worst = trial.verdict.worst();
    const bool grows_as_error = worst.metric == Metric::Relative || worst.metric == Metric::Top1;
    const double step =
        std::pow(share * request_.max_loss / std::max(worst.bound, 1e-30), grows_as_error ? 2 : 1);
    const double harm = path_[stop].harm * std::max(step, kLeastStep);
    return std::ranges::find_if(path_, [&](const Stop& each) { return each.harm <= harm; }) -
           path_.begin();
  }

  // The fastest stop that is within the budget on the search's samples. The first was not.
  size_t bisect(Trial last) {
    size_t missed = 0;
    size_t met = path_.size() - 1;
    size_t stop = 0;
    int misses_in_a_row = 0;
    for (int i = 0; i < kMostTrials && missed + 1 < met; ++i) {
      // Where predictions keep falling short, they aim lower.
      const size_t predicted = predict(stop, last, 0.95 * std::pow(0.7, misses_in_a_row));
      if (stop == met && predicted >= met) break;
      stop = stop == met && predicted <= missed ? (missed + met) / 2
                                                : std::clamp(predicted, missed + 1, met - 1);
      last = attempt(path_[stop].choice, false);
      (is_within_budget(last) ? met : missed) = stop;
      misses_in_a_row = is_within_budget(last) ? 0 : misses_in_a_row + 1;
    }
    return met;
  }

  size_t retreat(size_t stop, const Trial& failed) const {
    return std::max(stop + 1, predict(stop, failed, 0.75));
  }

  Result conclude(const Choice& choice) {
    if (result_.after().speedup.value_or(kLeastSpeedup) < kLeastSpeedup)
      result_.trials.size() > 2 ? fail_to_meet_budget() : fail_to_gain();
    result_.map = map_of(choice);
    if (workbench_.runs_target()) result_.plain_seconds = workbench_.plain_seconds();
    for (size_t i = 0; i < groups_.size(); ++i) {
      const Group& group = groups_[i];
      const Precision fastest = group.ladder.front().format.precision;
      const std::string why =
          choice[i].precision == fastest
              ? group.why_not_bytes
              : fmt::format("{} does much harm for the time that it saves", name_of(fastest));
      for (const size_t layer : group.layers) result_.map.layers[layer].why = why;
    }
    return std::move(result_);
  }

  [[noreturn]] void fail_to_gain() const {
    const auto slowest = std::ranges::max_element(
        groups_, {}, [](const Group& group) { return group.ladder.back().time; });
    const std::string& why = slowest->why_not_bytes;
    throw Error({.kind = Kind::LimitExceeded,
                 .message = fmt::format("fewer bits make this model no faster on the target {}",
                                        result_.target),
                 .found = why.empty() ? ""
                                      : fmt::format("for its slowest layer, '{}', {}",
                                                    layers_[slowest->layers[0]].name, why),
                 .advice = "Run it as it is. Larger batches or another target may gain."});
  }

  [[noreturn]] void fail_to_meet_budget() const {
    const Trial* best = nullptr;
    for (const Trial& trial : result_.trials) {
      if (is_within_budget(trial) || trial.speedup.value_or(kLeastSpeedup) < kLeastSpeedup)
        continue;
      if (best == nullptr || trial.verdict.worst().bound < best->verdict.worst().bound)
        best = &trial;
    }
    if (best == nullptr) fail_to_gain();
    const OutputLoss& worst = best->verdict.worst();
    std::string advice = "Allow a larger loss, or judge other outputs or by another metric.";
    if (worst.loss < request_.max_loss)
      advice = "Give more samples, which narrow the margin. " + advice;
    throw Error(
        {.kind = Kind::LimitExceeded,
         .message = fmt::format("nothing that is faster than float32 keeps the loss within {}",
                                percent(request_.max_loss)),
         .found = fmt::format(
             "at best a {} loss of {} on '{}', or {} with the margin for sampling error{}",
             name_of(worst.metric), percent(worst.loss), worst.output, percent(worst.bound),
             best->speedup ? fmt::format(", at {:.2f} times the speed", *best->speedup) : ""),
         .advice = std::move(advice)});
  }

  const Request& request_;
  Workbench workbench_;
  std::string digest_;
  std::map<std::string, std::string> unwritable_;  // Layers, and why.
  std::shared_ptr<Graph> graph_;
  std::vector<Layer> layers_;
  std::vector<Group> groups_;
  std::map<std::string, opt::Interval> limits_;
  std::optional<Judge> judge_;
  Sample typical_;  // Of the median size. It is the one that is timed.
  Timing plain_;
  std::optional<Choice> loaded_;  // The workbench's program, and its timing.
  Timing timing_;
  std::vector<Stop> path_;
  Result result_;
};

}  // namespace

std::string percent(double share) {
  const double number = 100 * share;
  return std::abs(number) >= 100 ? fmt::format("{:.0f}%", number) : fmt::format("{:.3g}%", number);
}

void check_request(const Request& request, const Options& options) {
  const auto refuse = [](std::string message, std::string advice) {
    throw Error(
        {.kind = Kind::BadArgument, .message = std::move(message), .advice = std::move(advice)});
  };
  // The user's function has a unit of its own.
  if (!(request.max_loss > 0) || !std::isfinite(request.max_loss) ||
      (request.max_loss >= 1 && !request.function)) {
    refuse(fmt::format("a loss of {} is no budget", percent(request.max_loss)),
           "Give a share above 0 and below 1: 0.01 is 1%.");
  }
  if (options.compile.precision != Precision::F32 || options.compile.precision_map ||
      !options.compile.precision_file.empty())
    refuse("tuning chooses the precisions itself", "Leave out the precision.");
  if (!options.compile.optimize)
    refuse("tuning times generated code, and without optimising there is none", "Leave out -O0.");
}

Result tune(const onnx::ModelFiles& source, const Options& options, std::vector<Feed> feeds,
            const Request& request) {
  check_request(request, options);
  const Deadline deadline(options.run.timeout);
  return with_fp_mode_and_stack([&] {
    return onnx::while_intact(
        source.files, [&] { return Search(source, options, request).run(std::move(feeds)); });
  });
}

}  // namespace onnxc::api::tuning
