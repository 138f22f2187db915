#include "debug/reduce.h"

#include <algorithm>
#include <set>
#include <utility>

#include "debug/search.h"

namespace onnxc::debug {
namespace {

// The values of all that does not depend on a node which cannot be computed.
Values compute_values(const Cutter& cutter, const Reduction& reduction) {
  const auto computes = [&](const NodeSet& nodes) {
    return reduction.compute(cutter.cut(nodes, {}).specimen).succeeded;
  };
  bool searched = false;
  for (NodeSet nodes = node_range(0, cutter.size()); !nodes.empty();) {
    Computed computed = reduction.compute(cutter.exposed(nodes).specimen);
    if (computed.succeeded) return std::move(computed.values);
    NodeSet rest = cutter.without_dependants(nodes, cutter.nodes_named(computed.failing_nodes));
    if (rest.size() == nodes.size()) {
      const auto first = [&](int count) { return NodeSet(nodes.begin(), nodes.begin() + count); };
      const int end = boundary(0, static_cast<int>(nodes.size()),
                               [&](int count) { return !computes(first(count)); });
      // Each search may wait for several hangs, so the second is the last.
      rest = searched ? first(end - 1) : cutter.without_dependants(nodes, {nodes[end - 1]});
      if (searched && !rest.empty()) return reduction.compute(cutter.exposed(rest).specimen).values;
      searched = true;
    }
    nodes = std::move(rest);
  }
  return {};
}

// The type of the first input, with open sizes.
onnx::ValueType likely_type(const onnx::Graph& graph) {
  onnx::ValueType type = graph.inputs.empty() ? onnx::ValueType() : graph.inputs.front().type;
  return {.dtype = type.dtype.value_or(DType::F32),
          .shape = std::vector<onnx::Dimension>(type.shape ? type.shape->size() : 0)};
}

class Reducer {
 public:
  Reducer(const Specimen& whole, const Reduction& reduction)
      : reduction_(reduction),
        cutter_(whole),
        values_(compute_values(cutter_, reduction)),
        best_{whole, node_range(0, cutter_.size())} {}

  Specimen run() && {
    try_suspects();
    trim_ends();
    while (remove_chunks()) continue;
    if (!is_cut_) try_nodes(best_.nodes);  // For the unused weights and functions.
    drop_outputs();
    declare_outputs();
    return std::move(best_.specimen);
  }

 private:
  int size() const { return static_cast<int>(best_.nodes.size()); }

  // Adopts them if they fail.
  bool try_nodes(const NodeSet& nodes) {
    if (nodes.empty()) return false;
    Piece piece = cutter_.cut(nodes, values_);
    if (is_cut_ && piece.nodes.size() >= best_.nodes.size()) return piece.nodes == best_.nodes;
    if (!tried_.insert(piece.nodes).second || !reduction_.fails_alike(piece.specimen)) return false;
    best_ = std::move(piece);
    is_cut_ = true;
    if (reduction_.progress) reduction_.progress(best_.nodes.size());
    return true;
  }

  // Those that the failure names, and the first whose value is not to be had.
  void try_suspects() {
    const NodeSet named = cutter_.nodes_named(reduction_.suspects);
    if (!named.empty() && (try_nodes({named.front()}) || try_nodes(named))) return;
    for (int number = 0; number < cutter_.size(); ++number) {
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

  void try_specimen(Specimen specimen) {
    if (reduction_.fails_alike(specimen)) best_.specimen = std::move(specimen);
  }

  void drop_outputs() {
    const std::vector<onnx::ValueInfo>& outputs = best_.specimen.model.graph.outputs;
    for (auto i = std::ssize(outputs); i-- > 0 && outputs.size() > 1;) {
      Specimen fewer = best_.specimen;
      fewer.model.graph.outputs.erase(fewer.model.graph.outputs.begin() + i);
      try_specimen(std::move(fewer));
    }
  }

  // ONNX's checker wants a type for each output, even of a node that nothing can compute.
  void declare_outputs() {
    Specimen declared = best_.specimen;
    const onnx::ValueType guess = likely_type(declared.model.graph);
    bool guessed = false;
    for (auto& [name, type] : declared.model.graph.outputs) {
      if (!type.containers.empty() || (type.dtype && type.shape)) continue;
      if (!type.dtype) type.dtype = guess.dtype;
      if (!type.shape) type.shape = guess.shape;
      guessed = true;
    }
    if (guessed) try_specimen(std::move(declared));
  }

  const Reduction& reduction_;
  Cutter cutter_;
  Values values_;
  Piece best_;
  bool is_cut_ = false;
  std::set<NodeSet> tried_;
};

}  // namespace

Specimen reduce(const Specimen& whole, const Reduction& reduction) {
  return Reducer(whole, reduction).run();
}

}  // namespace onnxc::debug
