#include "tools/debug/reduce.h"

#include <algorithm>
#include <iterator>
#include <set>
#include <utility>

namespace onnxc::tools::debug {
namespace {

NodeSet common(const NodeSet& a, const NodeSet& b) {
  NodeSet both;
  std::set_intersection(a.begin(), a.end(), b.begin(), b.end(), std::back_inserter(both));
  return both;
}

// The results of those that do not depend on a node which cannot be computed.
Values compute_values(const Cutter& cutter, const Reduction& reduction, const NodeSet& wanted) {
  const auto computes = [&](const NodeSet& nodes) {
    return reduction.compute(cutter.cut(nodes, {}).test_case).succeeded;
  };
  int searches = 0;
  for (NodeSet nodes = cutter.with_missing_makers(wanted, {}); !common(nodes, wanted).empty();) {
    const Piece exposed = cutter.exposed(common(nodes, wanted));
    Computed computed = reduction.compute(exposed.test_case);
    // Each search may wait for several hangs, so the second is the last.
    if (computed.succeeded || searches == 2) return std::move(computed.values);
    nodes = exposed.nodes;
    NodeSet rest = cutter.without_dependants(nodes, cutter.nodes_named(computed.failing_nodes));
    if (rest.size() == nodes.size()) {
      const auto first = [&](int count) { return NodeSet(nodes.begin(), nodes.begin() + count); };
      const int end = boundary(0, static_cast<int>(nodes.size()),
                               [&](int count) { return !computes(first(count)); });
      rest = ++searches == 2 ? first(end - 1) : cutter.without_dependants(nodes, {nodes[end - 1]});
    }
    nodes = std::move(rest);
  }
  return {};
}

// So that the kernels are those for any size, as they may have been in the whole model.
void open_sizes(onnx::Graph& piece, const Values& cuts) {
  for (auto& [name, type] : piece.inputs)
    if (cuts.contains(name) && type.shape) type.shape->assign(type.shape->size(), {});
}

// The type of the first input, with open sizes.
onnx::ValueType likely_type(const onnx::Graph& graph) {
  onnx::ValueType type = graph.inputs.empty() ? onnx::ValueType() : graph.inputs.front().type;
  return {.dtype = type.dtype.value_or(DType::F32),
          .shape = std::vector<onnx::Dimension>(type.shape ? type.shape->size() : 0)};
}

class Reducer {
 public:
  Reducer(const TestCase& whole, const Reduction& reduction)
      : reduction_(reduction), cutter_(whole), best_{whole, node_range(0, cutter_.size())} {}

  TestCase run() && {
    try_suspects();
    prepare_cuts_in(best_.nodes);
    try_first_without_value();
    trim_ends();
    while (remove_chunks()) continue;
    if (!is_cut_) try_nodes(best_.nodes);  // For the unused weights and functions.
    drop_outputs();
    declare_outputs();
    return std::move(best_.test_case);
  }

 private:
  int size() const { return static_cast<int>(best_.nodes.size()); }

  // The values of a large model take gigabytes, so they are computed only around these nodes.
  void prepare_cuts_in(const NodeSet& nodes) {
    if (std::includes(prepared_.begin(), prepared_.end(), nodes.begin(), nodes.end())) return;
    values_ = compute_values(cutter_, reduction_, cutter_.with_makers(nodes));
    prepared_ = nodes;
  }

  void adopt(TestCase test_case) {
    best_.test_case = std::move(test_case);
    if (reduction_.keep) reduction_.keep(best_.test_case);
  }

  // Adopts them if they fail.
  bool try_nodes(const NodeSet& nodes) {
    if (nodes.empty()) return false;
    Piece piece = cutter_.cut(nodes, values_);
    if (is_cut_ && piece.nodes.size() >= best_.nodes.size()) return piece.nodes == best_.nodes;
    if (has_open_sizes_) open_sizes(piece.test_case.model.graph, values_);
    if (!tried_.emplace(piece.nodes, has_open_sizes_).second ||
        !reduction_.fails_alike(piece.test_case))
      return false;
    best_.nodes = std::move(piece.nodes);
    is_cut_ = true;
    adopt(std::move(piece.test_case));
    return true;
  }

  // Those that the failure names, with more and more of their neighbours.
  void try_suspects() {
    constexpr size_t kGrowth = 4;
    constexpr size_t kNearby = 64;
    const NodeSet named = cutter_.nodes_named(reduction_.suspects);
    if (named.empty()) return;
    prepare_cuts_in(cutter_.around(named, kNearby));
    if (try_nodes({named.front()})) return;
    for (size_t count = named.size(); count < best_.nodes.size(); count *= kGrowth) {
      const NodeSet nodes = cutter_.around(named, count);
      prepare_cuts_in(nodes);
      if (try_nodes(nodes)) return;
      has_open_sizes_ = true;
      if (try_nodes(nodes)) return;
      has_open_sizes_ = false;
    }
  }

  void try_first_without_value() {
    for (const int number : best_.nodes) {
      const std::vector<std::string>& made = cutter_.node(number).outputs;
      const auto is_known = [&](const std::string& name) { return values_.contains(name); };
      if (std::any_of(made.begin(), made.end(), is_known)) continue;
      try_nodes({number});
      return;
    }
  }

  void trim_ends() {
    NodeSet nodes = best_.nodes;
    boundary(0, size(),
             [&](int count) { return try_nodes({nodes.begin(), nodes.begin() + count}); });
    nodes = best_.nodes;
    early_boundary(0, size() - 1,
                   [&](int count) { return try_nodes({nodes.end() - count, nodes.end()}); });
  }

  // Delta debugging. False if nothing could go.
  bool remove_chunks() {
    const int before = size();
    for (int chunk = std::max(before / 2, 1); chunk >= 1; chunk /= 2) {
      for (int end = size(); end > 0; end = std::min(end - chunk, size())) {
        NodeSet rest = best_.nodes;
        rest.erase(rest.begin() + std::max(end - chunk, 0), rest.begin() + end);
        try_nodes(rest);
      }
    }
    return size() < before;
  }

  void try_test_case(TestCase test_case) {
    if (reduction_.fails_alike(test_case)) adopt(std::move(test_case));
  }

  void drop_outputs() {
    const std::vector<onnx::ValueInfo>& outputs = best_.test_case.model.graph.outputs;
    for (auto i = std::ssize(outputs); i-- > 0 && outputs.size() > 1;) {
      TestCase fewer = best_.test_case;
      fewer.model.graph.outputs.erase(fewer.model.graph.outputs.begin() + i);
      try_test_case(std::move(fewer));
    }
  }

  // ONNX's checker wants a type for each output, even of a node that nothing can compute.
  void declare_outputs() {
    TestCase declared = best_.test_case;
    const onnx::ValueType guess = likely_type(declared.model.graph);
    bool guessed = false;
    for (auto& [name, type] : declared.model.graph.outputs) {
      if (!type.containers.empty() || (type.dtype && type.shape)) continue;
      if (!type.dtype) type.dtype = guess.dtype;
      if (!type.shape) type.shape = guess.shape;
      guessed = true;
    }
    if (guessed) try_test_case(std::move(declared));
  }

  const Reduction& reduction_;
  Cutter cutter_;
  NodeSet prepared_;
  Values values_;
  Piece best_;
  bool is_cut_ = false;
  bool has_open_sizes_ = false;
  std::set<std::pair<NodeSet, bool>> tried_;
};

}  // namespace

TestCase reduce(const TestCase& whole, const Reduction& reduction) {
  return Reducer(whole, reduction).run();
}

}  // namespace onnxc::tools::debug
