#include "opt/offload/clusters.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <unordered_set>
#include <utility>

#include "base/support/interruption.h"

namespace onnxc::opt {
namespace {

// Keeps the clusters in topological order, so that the search for a second path between two of
// them stays among those that stand between them (Pearce and Kelly's method).
class Clusters {
 public:
  explicit Clusters(const std::vector<Task>& tasks)
      : clusters_(tasks.size()), parent_(tasks.size()) {
    std::iota(parent_.begin(), parent_.end(), 0);
    for (int task = 0; task < std::ssize(tasks); ++task) {
      clusters_[task].position = task;
      for (const int needed : tasks[task].needs) link(needed, task);
    }
  }

  int of(int task) {
    while (parent_[task] != task) task = parent_[task] = parent_[parent_[task]];
    return task;
  }

  // `from` leads directly to `to`.
  bool try_merge(int from, int to) {
    const std::vector<int> later = reached_between(from, to, &Cluster::after);
    if (std::ranges::any_of(later, [&](int each) { return clusters_[each].after.contains(to); }))
      return false;
    std::vector<int> moved = reached_between(to, from, &Cluster::before);
    std::vector<int> positions = {position(from), position(to)};
    for (const int each : moved) positions.push_back(position(each));
    for (const int each : later) positions.push_back(position(each));
    std::ranges::sort(positions);
    positions.erase(positions.begin() + std::ssize(moved));
    moved.push_back(join(from, to));
    moved.insert(moved.end(), later.begin(), later.end());
    for (size_t i = 0; i < moved.size(); ++i) clusters_[moved[i]].position = positions[i];
    return true;
  }

  std::vector<std::vector<int>> in_order() {
    std::map<int, std::vector<int>> by_position;
    for (int task = 0; task < std::ssize(parent_); ++task)
      by_position[position(of(task))].push_back(task);
    std::vector<std::vector<int>> ordered;
    for (auto& [position, members] : by_position) ordered.push_back(std::move(members));
    return ordered;
  }

 private:
  struct Cluster {
    int position = 0;
    std::set<int> before;
    std::set<int> after;
  };

  int position(int cluster) const { return clusters_[cluster].position; }

  void link(int from, int to) {
    clusters_[from].after.insert(to);
    clusters_[to].before.insert(from);
  }

  // What `start` reaches among the clusters that stand between it and `end`, in order.
  std::vector<int> reached_between(int start, int end, std::set<int> Cluster::* edges) const {
    const int low = std::min(position(start), position(end));
    const int high = std::max(position(start), position(end));
    std::vector<int> reached = {start};
    std::unordered_set<int> seen;
    for (size_t i = 0; i < reached.size() && high - low > 1; ++i) {
      for (const int next : clusters_[reached[i]].*edges)
        if (position(next) > low && position(next) < high && seen.insert(next).second)
          reached.push_back(next);
    }
    reached.erase(reached.begin());
    std::ranges::sort(reached, [&](int a, int b) { return position(a) < position(b); });
    return reached;
  }

  int join(int kept, int gone) {
    const auto edges = [&](int id) {
      return clusters_[id].before.size() + clusters_[id].after.size();
    };
    if (edges(kept) < edges(gone)) std::swap(kept, gone);
    const Cluster old = std::exchange(clusters_[gone], {});
    for (const int other : old.before) {
      clusters_[other].after.erase(gone);
      if (other != kept) link(other, kept);
    }
    for (const int other : old.after) {
      clusters_[other].before.erase(gone);
      if (other != kept) link(kept, other);
    }
    return parent_[gone] = kept;
  }

  std::vector<Cluster> clusters_;
  std::vector<int> parent_;
};

}  // namespace

std::vector<std::vector<int>> form_clusters(const std::vector<Task>& tasks) {
  Clusters clusters(tasks);
  // A merge can take away the path that forbade an earlier one.
  for (bool merged = true; std::exchange(merged, false);) {
    for (int task = 0; task < std::ssize(tasks); ++task) {
      check_interruption();
      const std::vector<int>& needs = tasks[task].needs;
      // The nearest first, since a far one is often reached through it.
      for (const int needed : std::set<int, std::greater<>>(needs.begin(), needs.end())) {
        const int from = clusters.of(needed);
        const int to = clusters.of(task);
        if (tasks[task].marked && tasks[needed].marked && from != to)
          merged |= clusters.try_merge(from, to);
      }
    }
  }
  return clusters.in_order();
}

}  // namespace onnxc::opt
