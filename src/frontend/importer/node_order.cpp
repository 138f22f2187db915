#include "frontend/importer/node_order.h"

#include <unordered_map>
#include <unordered_set>
#include <utility>

namespace onnxc::frontend {
namespace {

std::vector<std::string_view> names_read(const onnx::Node& node) {
  std::vector<std::string_view> names = captured_names(node);
  names.insert(names.begin(), node.inputs.begin(), node.inputs.end());
  return names;
}

std::vector<std::string_view> free_names(const onnx::Graph& graph) {
  std::unordered_set<std::string_view> bound = {""};
  for (const onnx::ValueInfo& input : graph.inputs) bound.insert(input.name);
  for (const onnx::NamedTensor& initializer : graph.initializers) bound.insert(initializer.name);
  for (const onnx::Node& node : graph.nodes) bound.insert(node.outputs.begin(), node.outputs.end());
  std::vector<std::string_view> names;
  const auto read = [&](std::string_view name) {
    if (!bound.contains(name)) names.push_back(name);
  };
  for (const onnx::Node& node : graph.nodes) {
    for (const std::string_view name : names_read(node)) read(name);
  }
  for (const onnx::ValueInfo& output : graph.outputs) read(output.name);
  return names;
}

// For each node, those that it reads from.
std::vector<std::vector<int>> producers_of(const onnx::Graph& graph) {
  std::unordered_map<std::string_view, int> writers;
  for (int i = 0; i < std::ssize(graph.nodes); ++i) {
    for (const std::string& name : graph.nodes[i].outputs) {
      if (!name.empty()) writers.try_emplace(name, i);
    }
  }
  std::vector<std::vector<int>> producers(graph.nodes.size());
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const std::string_view name : names_read(graph.nodes[i])) {
      if (const auto writer = writers.find(name); writer != writers.end())
        producers[i].push_back(writer->second);
    }
  }
  return producers;
}

// A depth-first search with its own stack.
class Search {
 public:
  explicit Search(const onnx::Graph& graph)
      : producers_(producers_of(graph)), places_(graph.nodes.size(), kUnseen) {}

  NodeOrder run() && {
    for (int node = 0; node < std::ssize(places_); ++node) {
      if (places_[node] == kUnseen) enter(node);
      while (!path_.empty()) advance();
    }
    return std::move(order_);
  }

 private:
  static constexpr int kUnseen = -1;
  static constexpr int kDone = -2;

  struct Step {
    int node;
    size_t next_producer;
    int first_free_place;  // From here on, no node of the path up to this one is in a known cycle.
  };

  void enter(int node) {
    places_[node] = static_cast<int>(path_.size());
    path_.push_back({node, 0, path_.empty() ? 0 : path_.back().first_free_place});
  }

  void advance() {
    Step& step = path_.back();
    if (step.next_producer == producers_[step.node].size()) {
      places_[step.node] = kDone;
      order_.nodes.push_back(step.node);
      path_.pop_back();
      return;
    }
    const int producer = producers_[step.node][step.next_producer++];
    if (places_[producer] == kUnseen) {
      enter(producer);
    } else if (places_[producer] >= step.first_free_place) {
      close_cycle(places_[producer]);
    }
  }

  void close_cycle(int first_place) {
    std::vector<int>& cycle = order_.cycles.emplace_back();
    for (int place = first_place; place < std::ssize(path_); ++place) {
      cycle.push_back(path_[place].node);
      path_[place].first_free_place = place + 1;
    }
  }

  std::vector<std::vector<int>> producers_;
  std::vector<int> places_;  // Of each node on the path, else kUnseen or kDone.
  std::vector<Step> path_;
  NodeOrder order_;
};

}  // namespace

std::vector<const onnx::Graph*> bodies_of(const onnx::Node& node) {
  std::vector<const onnx::Graph*> bodies;
  for (const onnx::Attribute& attribute : node.attributes) {
    for (const auto& body : attribute.graphs) bodies.push_back(body.get());
  }
  return bodies;
}

std::vector<std::string_view> captured_names(const onnx::Node& node) {
  std::vector<std::string_view> names;
  std::unordered_set<std::string_view> seen;
  for (const onnx::Graph* body : bodies_of(node)) {
    for (const std::string_view name : free_names(*body)) {
      if (seen.insert(name).second) names.push_back(name);
    }
  }
  return names;
}

NodeOrder order_nodes(const onnx::Graph& graph) { return Search(graph).run(); }

}  // namespace onnxc::frontend
