#include "api/tune/speeds.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <utility>

#include "api/tune/calibration.h"
#include "opt/precision/presets.h"

namespace onnxc::api::tuning {
namespace {

using enum Precision;

constexpr int64_t kFewRows = 16;  // With more, arithmetic and not the weights' size sets the time.

// Shares out the time of a program's steps among the groups.
//
// A step belongs to the first layer that it works for: the others only have it round their input.
// A step with no layer belongs to the next one, which may absorb it in another format. Groups that
// any program computes in one kernel count as equal parts of a whole, in all programs.
class Accounts {
 public:
  Accounts(std::span<const Group> groups, std::span<const Layer> layers) : leaders_(groups.size()) {
    std::iota(leaders_.begin(), leaders_.end(), 0);
    for (size_t i = 0; i < groups.size(); ++i) {
      if (groups[i].ends_attention) leaders_[i] = i - 1;
      for (const size_t layer : groups[i].layers) {
        const std::vector<int32_t>& origins = layers[layer].contraction.primitive().origins;
        if (!origins.empty()) groups_of_[origins.front()].push_back(i);
      }
    }
  }

  std::vector<double> book(const Timing& timing) {
    std::vector<double> shares(leaders_.size());
    std::map<size_t, size_t> hosts;
    double waiting = 0;
    for (const Timing::Step& step : timing.steps) {
      std::vector<size_t> served;
      for (const plan::NodeId node : step.nodes)
        if (const auto found = groups_of_.find(node); found != groups_of_.end())
          served.insert(served.end(), found->second.begin(), found->second.end());
      waiting += step.time;
      if (served.empty()) continue;
      const size_t first = std::ranges::min(served);
      shares[first] += std::exchange(waiting, 0);
      for (const size_t group : served) hosts.emplace(group, first);
    }
    for (const auto& [group, host] : hosts)
      if (shares[group] == 0)
        std::ranges::replace(leaders_, size_t{leaders_[group]}, size_t{leaders_[host]});
    return shares;
  }

  // Once all programs are booked.
  double part_of(size_t group, const std::vector<double>& shares) const {
    double sum = 0;
    for (size_t i = 0; i < leaders_.size(); ++i)
      if (leaders_[i] == leaders_[group]) sum += shares[i];
    return sum / static_cast<double>(std::ranges::count(leaders_, leaders_[group]));
  }

 private:
  std::map<plan::NodeId, std::vector<size_t>> groups_of_;
  std::vector<size_t> leaders_;
};

// Groups that do the same work, as in the blocks of a transformer, have the same text.
std::string work_of(const Group& group, std::span<const Layer> layers) {
  std::string text = group.has_other_readers ? "shared" : "";
  for (const size_t layer : group.layers) {
    for (const Value value :
         {layers[layer].input(), layers[layer].weights(), layers[layer].contraction})
      text += to_string(value.type());
  }
  return text;
}

// Each group's time becomes the median of its like, so that noise does not tell them apart.
std::vector<double> steadied(const std::vector<double>& shares, const Accounts& accounts,
                             std::span<const Group> groups, std::span<const Layer> layers) {
  std::map<std::string, std::vector<double>> by_work;
  for (size_t i = 0; i < groups.size(); ++i)
    by_work[work_of(groups[i], layers)].push_back(accounts.part_of(i, shares));
  for (auto& [work, times] : by_work) std::ranges::sort(times);
  std::vector<double> medians;
  for (const Group& group : groups) {
    const std::vector<double>& times = by_work[work_of(group, layers)];
    medians.push_back((times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2);
  }
  return medians;
}

// One precision for all the groups that can have it.
struct Sweep {
  Choice choice;
  std::vector<std::string> why_not;
  std::vector<double> times;
};

Sweep plan_sweep(Precision precision, std::span<const Group> groups, std::span<const Layer> layers,
                 const Workbench& workbench) {
  const Target& target = workbench.target();
  const std::vector<opt::LayerPrecision> preset = preset_map(layers, precision, target).layers;
  const auto why_not = [&](const Group& group, size_t layer) -> std::string {
    if (std::string why = opt::why_no_gain(precision, target); !why.empty()) return why;
    if (std::string why = why_impossible(layers[layer], precision); !why.empty()) return why;
    const bool is_packed = precision == Int8Weights || precision == Int4Weights;
    if (is_packed && (group.rows == 0 || group.rows > kFewRows)) return "it has many rows";
    const bool may_try = multiplies_bytes(precision) && workbench.runs_target();
    if (may_try || preset[layer].precision == precision) return {};
    return preset[layer].why.empty() ? "it would be no faster" : preset[layer].why;
  };
  Sweep sweep;
  for (const Group& group : groups) {
    std::string why = group.why_fixed;
    for (const size_t layer : group.layers)
      if (why.empty()) why = why_not(group, layer);
    sweep.choice.push_back({why.empty() ? precision : F32});
    sweep.why_not.push_back(std::move(why));
  }
  return sweep;
}

// The share of the float32 model's time that the groups of a choice take.
double share_of(const Choice& choice, const std::vector<double>& plain) {
  double chosen = 0;
  for (size_t i = 0; i < choice.size(); ++i) chosen += choice[i].precision == F32 ? 0 : plain[i];
  return chosen / std::max(std::reduce(plain.begin(), plain.end()), 1e-30);
}

double guessed_share_of_time(Precision precision) {
  if (precision == Bf16) return 0.6;
  if (precision == Int4Weights) return 0.2;
  return precision == Int8Weights ? 0.4 : 0.35;
}

// A rougher format must save enough to be told from noise, and to be worth its error.
std::vector<Rung> worthwhile(std::vector<Rung> rungs, const Group& group, double least_gain) {
  constexpr double kLeastShareGained = 0.04;
  std::ranges::sort(rungs, {},
                    [&](const Rung& rung) { return relative_error(group, rung.format.precision); });
  std::vector<Rung> ladder;
  for (const Rung& rung : rungs) {
    const double gain = ladder.empty() ? 0 : ladder.back().time - rung.time;
    if (ladder.empty() || gain > std::max(kLeastShareGained * ladder.back().time, least_gain))
      ladder.push_back(rung);
  }
  std::ranges::reverse(ladder);
  return ladder;
}

// Sharing saves traffic in the kernels around a layer, so its gain is the whole model's, and is
// divided by the sizes of the inputs.
void add_sharing(std::span<Group> groups, const Workbench& workbench, double all_time,
                 const std::function<Timing(const Choice&)>& time) {
  constexpr double kLeastShareGained = 0.01;
  constexpr double kGuessedShareGained = 0.03;
  Choice apart;
  Choice shared;
  std::vector<double> sizes;
  for (const Group& group : groups) {
    const Precision precision = group.ladder.front().format.precision;
    const bool shares = group.can_share() && multiplies_bytes(precision);
    apart.push_back({precision});
    shared.push_back({precision, shares});
    sizes.push_back(shares ? static_cast<double>(group.rows * std::ssize(group.calibration->means))
                           : 0);
  }
  if (shared == apart) return;
  const auto time_of = [&](const Choice& choice) {
    double sum = 0;
    for (const Timing::Step& step : time(choice).steps) sum += step.time;
    return sum;
  };
  double gain = kGuessedShareGained * all_time;
  if (workbench.runs_target()) {
    const double before = time_of(apart);
    gain = before - time_of(shared);
    if (gain < kLeastShareGained * before) return;
  }
  const double all_sizes = std::reduce(sizes.begin(), sizes.end());
  for (size_t i = 0; i < groups.size(); ++i) {
    if (sizes[i] == 0) continue;
    std::vector<Rung>& ladder = groups[i].ladder;
    ladder.insert(ladder.begin(), {shared[i], ladder.front().time - (gain * sizes[i] / all_sizes)});
  }
}

}  // namespace

void build_ladders(std::span<Group> groups, std::span<const Layer> layers,
                   const Workbench& workbench, const Timing& plain,
                   const std::function<Timing(const Choice&)>& time) {
  constexpr double kLeastShareToPack = 0.1;
  constexpr double kShareForAccuracy = 0.005;  // Of float32's time, for all groups together.
  Accounts accounts(groups, layers);
  std::vector<double> plain_times = accounts.book(plain);
  const double all_time = std::reduce(plain_times.begin(), plain_times.end());

  const Precision bytes = opt::fastest_bytes(workbench.target());
  std::vector<Precision> precisions = {Int4Weights, Int8Weights, Bf16};
  if (bytes != Int8) precisions.push_back(Int8);
  precisions.push_back(bytes);  // Last, since the search may well start with this program.
  std::vector<Sweep> sweeps;
  for (const Precision precision : precisions) {
    Sweep& sweep = sweeps.emplace_back(plan_sweep(precision, groups, layers, workbench));
    const bool is_packed = precision == Int8Weights || precision == Int4Weights;
    if (share_of(sweep.choice, plain_times) <= (is_packed ? kLeastShareToPack : 0)) continue;
    sweep.times = workbench.runs_target() ? accounts.book(time(sweep.choice)) : plain_times;
    if (workbench.runs_target()) continue;
    for (double& each : sweep.times) each *= guessed_share_of_time(precision);
  }

  plain_times = steadied(plain_times, accounts, groups, layers);
  for (Sweep& sweep : sweeps)
    if (!sweep.times.empty()) sweep.times = steadied(sweep.times, accounts, groups, layers);
  for (size_t i = 0; i < groups.size(); ++i) {
    std::vector<Rung> rungs = {{{}, plain_times[i]}};
    for (const Sweep& sweep : sweeps)
      if (!sweep.times.empty() && sweep.choice[i].precision != F32)
        rungs.push_back({sweep.choice[i], sweep.times[i]});
    Group& group = groups[i];
    group.ladder = worthwhile(rungs, group, kShareForAccuracy * all_time / std::ssize(groups));
    if (has_integer_weights(group.ladder.front().format.precision)) continue;
    group.why_not_bytes = sweeps.back().why_not[i];
    if (group.why_not_bytes.empty())
      group.why_not_bytes = fmt::format("{} would save little or no time", name_of(bytes));
  }
  add_sharing(groups, workbench, all_time, time);
}

}  // namespace onnxc::api::tuning
