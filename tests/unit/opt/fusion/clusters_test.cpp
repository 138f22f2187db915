#include "opt/offload/clusters.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

namespace onnxc::opt {
namespace {

std::vector<Task> random_tasks(uint32_t seed) {
  std::mt19937 random(seed);
  std::vector<Task> tasks(1 + (random() % 40));
  const uint32_t marked_in_ten = 3 + (random() % 7);
  for (int task = 0; task < std::ssize(tasks); ++task) {
    tasks[task].marked = random() % 10 < marked_in_ten;
    for (auto edges = random() % 4; task > 0 && edges > 0; --edges)
      tasks[task].needs.push_back(task - 1 - static_cast<int>(random() % std::min(task, 9)));
  }
  return tasks;
}

TEST(Clusters, MakeNoCycleAndCannotGrow) {
  for (uint32_t seed = 0; seed < 2000; ++seed) {
    SCOPED_TRACE(seed);
    const std::vector<Task> tasks = random_tasks(seed);
    const std::vector<std::vector<int>> clusters = form_clusters(tasks);
    std::vector<int> cluster_of(tasks.size(), -1);
    // For each cluster: those that it needs directly, and those that they need in any way.
    std::vector<std::set<int>> near(clusters.size());
    std::vector<std::set<int>> far(clusters.size());
    for (int cluster = 0; cluster < std::ssize(clusters); ++cluster) {
      for (const int task : clusters[cluster]) {
        ASSERT_EQ(cluster_of[task], -1);
        ASSERT_TRUE(tasks[task].marked || clusters[cluster].size() == 1);
        cluster_of[task] = cluster;
        for (const int needed : tasks[task].needs) {
          const int other = cluster_of[needed];
          ASSERT_NE(other, -1) << task << " runs before " << needed;
          if (other == cluster) continue;
          near[cluster].insert(other);
          far[cluster].insert(near[other].begin(), near[other].end());
          far[cluster].insert(far[other].begin(), far[other].end());
        }
      }
      const auto is_marked = [&](int each) { return tasks[clusters[each].front()].marked; };
      for (const int other : near[cluster])
        ASSERT_TRUE(!is_marked(cluster) || !is_marked(other) || far[cluster].contains(other));
    }
    ASSERT_EQ(std::count(cluster_of.begin(), cluster_of.end(), -1), 0);
  }
}

}  // namespace
}  // namespace onnxc::opt
