// Merges marked tasks of an acyclic graph with their marked neighbours, as far as no cycle arises.
//
//   a -> b -> c, a -> c, with b not marked   ->   {a}, {b}, {c}: {a, c} would wait for itself
#pragma once

#include <vector>

namespace onnxc::opt {

struct Task {
  std::vector<int> needs;  // Earlier tasks.
  bool marked = false;
};

// All tasks, in clusters, in an order in which the clusters can run. Each cluster is sorted. One
// that is not marked stands alone, and no two marked neighbours could still be merged.
std::vector<std::vector<int>> form_clusters(const std::vector<Task>& tasks);

}  // namespace onnxc::opt
