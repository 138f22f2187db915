#include "api/tune/path.h"

#include <optional>
#include <utility>

namespace onnxc::api::tuning {
namespace {

constexpr double kAboutEqual = 1.01;

// A group, and the rung that it should climb to next. None once all are in float32.
std::optional<std::pair<size_t, size_t>> best_climb(std::span<const Group> groups,
                                                    std::span<const size_t> rungs) {
  std::optional<std::pair<size_t, size_t>> best;
  double best_rate = 0;
  for (size_t i = 0; i < groups.size(); ++i) {
    const std::vector<Rung>& ladder = groups[i].ladder;
    const Rung& from = ladder[rungs[i]];
    for (size_t to = rungs[i] + 1; to < ladder.size(); ++to) {
      const double rate = (from.harm - ladder[to].harm) / (ladder[to].time - from.time);
      if (best && rate <= best_rate) continue;
      best = {i, to};
      best_rate = rate;
    }
  }
  return best;
}

}  // namespace

Choice fastest_choice(std::span<const Group> groups) {
  Choice choice;
  for (const Group& group : groups) choice.push_back(group.ladder.front().format);
  return choice;
}

std::vector<Stop> lay_path(std::span<const Group> groups) {
  std::vector<size_t> rungs(groups.size());
  std::vector<Stop> path;
  double level = 0;  // The time of the fastest choice that the last stop stands for.
  while (true) {
    Stop stop;
    double time = 0;
    for (size_t i = 0; i < groups.size(); ++i) {
      const Rung& rung = groups[i].ladder[rungs[i]];
      stop.choice.push_back(rung.format);
      stop.harm += rung.harm;
      time += rung.time;
    }
    if (path.size() >= 2 && time <= kAboutEqual * level) {
      path.pop_back();
    } else {
      level = time;
    }
    path.push_back(std::move(stop));
    const auto climb = best_climb(groups, rungs);
    if (!climb) return path;
    rungs[climb->first] = climb->second;
  }
}

}  // namespace onnxc::api::tuning
