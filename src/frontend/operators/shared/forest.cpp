// Reads and checks the attributes of tree ensembles, and lays a forest out as the tables of
// ir/library/tables.h.
#include "frontend/operators/shared/forest.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <set>

#include "frontend/operators/shared/lookup.h"
#include "ir/library/library.h"

namespace onnxc::frontend {
namespace {

constexpr int64_t kMaxCount = std::numeric_limits<int32_t>::max();

struct Mode {
  std::string_view name;
  int32_t true_outcomes;
};

// In the order of TreeEnsemble's numbers, where the test of membership comes next.
constexpr Mode kModes[] = {
    {"BRANCH_LEQ", kBelow | kEqual}, {"BRANCH_LT", kBelow},
    {"BRANCH_GTE", kAbove | kEqual}, {"BRANCH_GT", kAbove},
    {"BRANCH_EQ", kEqual},           {"BRANCH_NEQ", kBelow | kAbove | kMissing},
};
constexpr int64_t kMemberMode = std::ssize(kModes);

int32_t checked_index(std::string_view name, int64_t index, int64_t count) {
  if (index >= 0 && index < std::min(count, kMaxCount)) return static_cast<int32_t>(index);
  Node::reject(name, fmt::format("holds {}, which is not from 0 to {}", index, count - 1));
}

Integers column(const Node& node, std::string_view name, int64_t length) {
  const Tensor list = integer_list(node, name);
  expect_length(name, list, length);
  return list.to_integers();
}

Tensor numbers_in_tensor(const Node& node, std::string_view name) {
  Tensor list = tensor_list(node, name);
  if (list.dtype() == DType::String) Node::reject(name, "must hold numbers");
  return list;
}

// What both encodings say alike of each node.
class Tests {
 public:
  Tests(const Node& node, std::string_view thresholds_name, const Tensor& thresholds, int64_t count)
      : features_(column(node, "nodes_featureids", count)),
        thresholds_(thresholds.to_floats()),
        missing_is_true_(node.integers("nodes_missing_value_tracks_true", {})) {
    expect_length(thresholds_name, thresholds, count);
    missing_is_true_.resize(count);
  }

  Forest::Branch branch(int64_t i, int32_t true_outcomes, std::array<int32_t, 2> links) const {
    return {{checked_index("nodes_featureids", features_[i], kMaxCount),
             true_outcomes | (missing_is_true_[i] != 0 ? kMissing : 0), links},
            thresholds_[i]};
  }

 private:
  Integers features_;
  std::vector<double> thresholds_;
  Integers missing_is_true_;
};

// ---- By id

int32_t outcomes_of(std::string_view mode) {
  for (const Mode& known : kModes) {
    if (known.name == mode) return known.true_outcomes;
  }
  Node::reject("nodes_modes", fmt::format("holds '{}', which is no mode", printable(mode)));
}

class LinksById {
 public:
  void add(int64_t tree, int64_t id, int32_t link) {
    if (!links_.try_emplace({tree, id}, link).second)
      Node::reject("nodes_nodeids", fmt::format("has node {} of tree {} twice", id, tree));
  }

  int32_t find(std::string_view name, int64_t tree, int64_t id) const {
    if (const auto found = links_.find({tree, id}); found != links_.end()) return found->second;
    Node::reject(name, fmt::format("names node {}, which tree {} does not have", id, tree));
  }

 private:
  std::map<std::pair<int64_t, int64_t>, int32_t> links_;
};

void read_votes(const Node& node, const std::string& prefix, const LinksById& links,
                Forest& forest) {
  const std::vector<double> weights = real_list(node, prefix + "_weights").to_floats();
  const std::string ids_name = prefix + "_nodeids";
  const std::string targets_name = prefix + "_ids";
  const Integers trees = column(node, prefix + "_treeids", std::ssize(weights));
  const Integers ids = column(node, ids_name, std::ssize(weights));
  const Integers targets = column(node, targets_name, std::ssize(weights));
  for (size_t i = 0; i < weights.size(); ++i) {
    const int32_t link = links.find(ids_name, trees[i], ids[i]);
    if (link >= 0) continue;  // Old converters give weights to branches too.
    forest.leaves[~link].push_back(
        {checked_index(targets_name, targets[i], forest.targets), weights[i]});
  }
}

// ---- By position

// The next set in `values`, which a NaN ends, sorted.
std::vector<double> take_members(std::span<const double>& values) {
  if (values.empty()) Node::reject("membership_values", "has too few sets");
  const auto end = std::ranges::find_if(values, [](double value) { return std::isnan(value); });
  std::vector<double> members(values.begin(), end);
  values = values.subspan(std::min(members.size() + 1, values.size()));
  std::ranges::sort(members);
  return members;
}

// A test of membership as a binary search. `model` has the feature and the links, and is true
// for nothing but, maybe, a missing feature.
Forest::Branch search_members(Forest::Branch model, std::span<const double> members,
                              std::vector<Forest::Branch>& branches) {
  if (members.empty()) return model;
  const size_t half = members.size() / 2;
  Forest::Branch branch = {model.test, members[half]};
  branch.test.true_outcomes |= half == 0 ? kEqual : kBelow;
  if (half == 0) return branch;
  const auto link_to = [&](std::span<const double> part) {
    branches.push_back(search_members(model, part, branches));
    return static_cast<int32_t>(branches.size() - 1);
  };
  branch.test.links = {link_to(members.subspan(half)), link_to(members.first(half))};
  return branch;
}

// Those of the branches that are `side`: "true" or "false".
std::vector<int32_t> read_links(const Node& node, std::string_view side, const Forest& forest) {
  const int64_t count = std::ssize(forest.branches);
  const std::string name = fmt::format("nodes_{}nodeids", side);
  const Integers positions = column(node, name, count);
  const Integers is_leaf = column(node, fmt::format("nodes_{}leafs", side), count);
  std::vector<int32_t> links(count);
  for (int64_t i = 0; i < count; ++i) {
    links[i] = is_leaf[i] != 0 ? ~checked_index(name, positions[i], std::ssize(forest.leaves))
                               : checked_index(name, positions[i], count);
  }
  return links;
}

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
  std::ranges::reverse(order);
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

Tensor real_list(const Node& node, const std::string& name) {
  const Tensor exact = numbers_in_tensor(node, name + "_as_tensor");
  return exact.size() > 0 ? exact : float_list(node, name);
}

Forest read_forest_by_ids(const Node& node, const std::string& votes, int64_t targets) {
  const std::vector<std::string>& modes = node.texts("nodes_modes");
  const int64_t count = std::ssize(modes);
  const Integers trees = column(node, "nodes_treeids", count);
  const Integers ids = column(node, "nodes_nodeids", count);
  const Integers if_false = column(node, "nodes_falsenodeids", count);
  const Integers if_true = column(node, "nodes_truenodeids", count);
  const Tensor thresholds = real_list(node, "nodes_values");
  const Tests tests(node, "nodes_values", thresholds, count);

  Forest forest = {.targets = targets, .has_f64_thresholds = thresholds.dtype() == DType::F64};
  LinksById links;
  std::set<int64_t> rooted;
  int32_t branches = 0;
  int32_t leaves = 0;
  for (int64_t i = 0; i < count; ++i) {
    const int32_t link = modes[i] == "LEAF" ? ~leaves++ : branches++;
    links.add(trees[i], ids[i], link);
    if (rooted.insert(trees[i]).second) forest.roots.push_back(link);
  }
  for (int64_t i = 0; i < count; ++i) {
    if (modes[i] == "LEAF") continue;
    forest.branches.push_back(
        tests.branch(i, outcomes_of(modes[i]),
                     {links.find("nodes_falsenodeids", trees[i], if_false[i]),
                      links.find("nodes_truenodeids", trees[i], if_true[i])}));
  }
  forest.leaves.resize(leaves);
  read_votes(node, votes, links, forest);
  return forest;
}

Forest read_forest_by_positions(const Node& node) {
  const Integers modes = numbers_in_tensor(node, "nodes_modes").to_integers();
  const int64_t count = std::ssize(modes);
  const Tensor thresholds = numbers_in_tensor(node, "nodes_splits");
  const Tests tests(node, "nodes_splits", thresholds, count);
  Forest forest = {.branches = std::vector<Forest::Branch>(count),
                   .targets = node.positive("n_targets"),
                   .has_f64_thresholds = thresholds.dtype() == DType::F64};
  for (const int64_t root : node.integers("tree_roots"))
    forest.roots.push_back(checked_index("tree_roots", root, count));

  const std::vector<double> weights = numbers_in_tensor(node, "leaf_weights").to_floats();
  const Integers targets = column(node, "leaf_targetids", std::ssize(weights));
  for (size_t i = 0; i < weights.size(); ++i) {
    const int32_t target = checked_index("leaf_targetids", targets[i], forest.targets);
    forest.leaves.push_back({{target, weights[i]}});
  }

  const std::vector<int32_t> if_false = read_links(node, "false", forest);
  const std::vector<int32_t> if_true = read_links(node, "true", forest);
  const std::vector<double> members = numbers_in_tensor(node, "membership_values").to_floats();
  std::span<const double> unread = members;
  for (int64_t i = 0; i < count; ++i) {
    const int32_t mode = checked_index("nodes_modes", modes[i], kMemberMode + 1);
    const int32_t outcomes = mode == kMemberMode ? 0 : kModes[mode].true_outcomes;
    Forest::Branch branch = tests.branch(i, outcomes, {if_false[i], if_true[i]});
    if (mode == kMemberMode) branch = search_members(branch, take_members(unread), forest.branches);
    forest.branches[i] = branch;
  }
  return forest;
}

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
  const Values results = call_library(
      graph, "walk_trees", operands,
      {attribute("targets", forest.targets), attribute("combiner", static_cast<int>(combiner)),
       attribute("even_votes", even_votes(forest))});
  return {results[0], results[1]};
}

}  // namespace onnxc::frontend
