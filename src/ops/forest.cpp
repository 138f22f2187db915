// Lays a forest out as the tables of kernels/trees.h.
#include "ops/forest.h"

#include <algorithm>

#include "kernels/library.h"

namespace onnxc {
namespace {

// The branches that can be reached, each before those that it links to, and a subtree together.
std::vector<int32_t> top_down_order(const Forest& forest) {
  enum class State : uint8_t { New, OnPath, Done };
  std::vector<State> states(forest.branches.size(), State::New);
  const auto is_pending = [&](int32_t link) { return link >= 0 && states[link] != State::Done; };
  std::vector<int32_t> order;
  std::vector<int32_t> path;
  for (const int32_t root : forest.roots) {
    if (is_pending(root)) path.push_back(root);
    while (!path.empty()) {
      const int32_t at = path.back();
      states[at] = State::OnPath;
      const auto [if_false, if_true] = forest.branches[at].test.links;
      if (const int32_t next = is_pending(if_false) ? if_false : if_true; is_pending(next)) {
        if (states[next] == State::OnPath)
          throw Error(Kind::InvalidAttribute, "the nodes of a tree form a cycle");
        path.push_back(next);
      } else {
        states[at] = State::Done;
        order.push_back(at);
        path.pop_back();
      }
    }
  }
  std::reverse(order.begin(), order.end());
  return order;
}

struct Tables {
  Integers roots;
  Integers branches;
  std::vector<double> thresholds;
  Integers leaves = {0};
  Integers targets;
  std::vector<double> weights;
  int64_t features = 0;  // How many a sample must have.
};

Tables lay_out(const Forest& forest) {
  const std::vector<int32_t> order = top_down_order(forest);
  Integers positions(forest.branches.size());
  for (int64_t i = 0; i < std::ssize(order); ++i) positions[order[i]] = i;
  const auto moved = [&](int32_t link) { return link < 0 ? link : positions[link]; };

  Tables tables;
  for (const int32_t root : forest.roots) tables.roots.push_back(moved(root));
  for (const int32_t at : order) {
    const auto& [test, threshold] = forest.branches[at];
    tables.branches.insert(tables.branches.end(), {test.feature, test.true_outcomes,
                                                   moved(test.links[0]), moved(test.links[1])});
    tables.thresholds.push_back(threshold);
    tables.features = std::max(tables.features, int64_t{test.feature} + 1);
  }
  for (const std::vector<Forest::Vote>& leaf : forest.leaves) {
    for (const auto& [target, weight] : leaf) {
      tables.targets.push_back(target);
      tables.weights.push_back(weight);
    }
    tables.leaves.push_back(std::ssize(tables.targets));
  }
  return tables;
}

}  // namespace

Votes walk_forest(const Node& node, const Forest& forest, Value samples, Combiner combiner) {
  const Tables tables = lay_out(forest);
  node.require(at_least(samples.dim(1), tables.features), Kind::ShapeMismatch,
               "the trees read {} features, but the samples are {}", tables.features, samples);
  node.require(at_most(forest.targets, kMaxExtent), Kind::LimitExceeded, "{} targets are too many",
               forest.targets);
  Graph& graph = node.graph();
  const DType real =
      samples.dtype() == DType::F64 || forest.has_f64_thresholds ? DType::F64 : DType::F32;
  const auto indices = [&](const Integers& list) {
    return constant(graph, Tensor::of_integers(DType::I32, {std::ssize(list)}, list));
  };
  const auto reals = [&](const std::vector<double>& list) {
    return constant(graph, Tensor::of_floats(real, {std::ssize(list)}, list));
  };
  const Values operands = {
      cast(samples, real),
      indices(tables.roots),
      reshape(indices(tables.branches), {std::ssize(tables.thresholds), kTreeBranchFields}),
      reals(tables.thresholds),
      indices(tables.leaves),
      indices(tables.targets),
      reals(tables.weights)};
  const Values results = call_kernel(
      graph, "walk_trees", operands,
      {attribute("targets", forest.targets), attribute("combiner", static_cast<int>(combiner))});
  return {results[0], results[1]};
}

}  // namespace onnxc
