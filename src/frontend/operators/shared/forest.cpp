// Lays a forest out as the tables of ir/library/tables.h.
#include "frontend/operators/shared/forest.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/library/library.h"

namespace onnxc::frontend {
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

// Restates a test of order as "is greater", which the kernel walks fastest. NaNs go where they did.
template <class Real>
void make_plain(Forest::Test& test, Real& threshold) {
  constexpr Real kLowest = -std::numeric_limits<Real>::infinity();
  if (std::isnan(threshold)) return;
  if ((test.true_outcomes & (kBelow | kAbove)) == kBelow) {
    test.true_outcomes ^= kBelow | kEqual | kAbove | kMissing;
    std::swap(test.links[0], test.links[1]);
  }
  if ((test.true_outcomes & ~kMissing) == (kEqual | kAbove) && threshold != kLowest) {
    // A caller may have told the CPU to read subnormal numbers as zero.
    const Real below = std::nextafter(threshold, kLowest);
    if (std::fpclassify(below) == FP_SUBNORMAL) return;
    test.true_outcomes &= ~kEqual;
    threshold = below;
  }
}

// What the kernel calls `even_votes`.
int64_t even_votes(const Forest& forest) {
  const size_t count = forest.leaves.empty() ? 0 : forest.leaves.front().size();
  for (const std::vector<Forest::Vote>& leaf : forest.leaves) {
    if (leaf.size() != count) return 0;
    for (int64_t i = 0; i < std::ssize(leaf); ++i)
      if (leaf[i].target != i) return 0;
  }
  return static_cast<int64_t>(count);
}

struct Tables {
  Integers roots;
  Tensor branches;
  Integers outcomes;
  Integers leaves = {0};
  Integers targets;
  std::vector<double> weights;
  int64_t features = 0;  // How many a sample must have.
};

template <class Real>
Tables lay_out(const Forest& forest) {
  const std::vector<int32_t> order = top_down_order(forest);
  std::vector<int32_t> positions(forest.branches.size());
  for (int32_t i = 0; i < std::ssize(order); ++i) positions[order[i]] = i;
  const auto moved = [&](int32_t link) { return link < 0 ? link : positions[link]; };

  Tables tables;
  for (const int32_t root : forest.roots) tables.roots.push_back(moved(root));
  tables.branches = Tensor::zeros(DType::I64, {std::ssize(order), kTreeBranchWords<Real>});
  auto* rows = reinterpret_cast<TreeBranch<Real>*>(tables.branches.mutable_bytes());
  for (const int32_t at : order) {
    Forest::Test test = forest.branches[at].test;
    auto threshold = static_cast<Real>(forest.branches[at].threshold);
    make_plain(test, threshold);
    const uint32_t mark = (test.true_outcomes & ~kMissing) == kAbove ? 0 : kNotPlain;
    rows[positions[at]] = {{moved(test.links[0]), moved(test.links[1])},
                           threshold,
                           static_cast<uint32_t>(test.feature) | mark};
    tables.outcomes.push_back(test.true_outcomes);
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
  const DType real =
      samples.dtype() == DType::F64 || forest.has_f64_thresholds ? DType::F64 : DType::F32;
  const Tables tables = real == DType::F64 ? lay_out<double>(forest) : lay_out<float>(forest);
  node.require(at_least(samples.dim(1), tables.features), Kind::ShapeMismatch,
               "the trees read {} features, but the samples are {}", tables.features, samples);
  node.require(at_most(forest.targets, kMaxExtent), Kind::LimitExceeded, "{} targets are too many",
               forest.targets);
  Graph& graph = node.graph();
  const auto indices = [&](const Integers& list) {
    return constant(graph, Tensor::of_integers(DType::I32, {std::ssize(list)}, list));
  };
  const auto reals = [&](const std::vector<double>& list) {
    return constant(graph, Tensor::of_floats(real, {std::ssize(list)}, list));
  };
  const Values operands = {
      cast(samples, real),
      indices(tables.roots),
      constant(graph, tables.branches),
      constant(graph,
               Tensor::of_integers(DType::U8, {std::ssize(tables.outcomes)}, tables.outcomes)),
      indices(tables.leaves),
      indices(tables.targets),
      reals(tables.weights)};
  const Values results = call_kernel(
      graph, "walk_trees", operands,
      {attribute("targets", forest.targets), attribute("combiner", static_cast<int>(combiner)),
       attribute("even_votes", even_votes(forest))});
  return {results[0], results[1]};
}

}  // namespace onnxc::frontend
