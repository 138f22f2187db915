// Cuts some of a model's nodes out as a model of their own.
//
//   a = Conv(x, w); b = Relu(a); y = Add(b, x)   keeping Relu   ->   input a; b = Relu(a); output b
//
// Nodes are numbered in an order in which they can run. A node reads what its bodies read.
#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "tools/debug/test_case.h"

namespace onnxc::tools::debug {

using NodeSet = std::vector<int>;  // In rising order.

NodeSet node_range(int begin, int end);

struct Piece {
  TestCase test_case;
  NodeSet nodes;
};

class Cutter {
 public:
  explicit Cutter(const TestCase& whole);  // It must outlive this.

  int size() const { return static_cast<int>(nodes_.size()); }
  const onnx::Node& node(int number) const { return *nodes_[number]; }
  SourceNode source(int number) const;
  // As diagnostics name them. A node stands for those in its bodies and in the function that it
  // calls.
  NodeSet nodes_named(const std::vector<std::string>& names) const;
  // These and the nearest others, along values either way, until there are `count`.
  NodeSet around(const NodeSet& nodes, size_t count) const;
  NodeSet with_makers(const NodeSet& nodes) const;  // Of what they read.
  // With all that they need, but for the values that are given.
  NodeSet with_missing_makers(const NodeSet& nodes, const Values& values) const;
  NodeSet without_dependants(const NodeSet& nodes, const NodeSet& removed) const;
  // Whether the value comes from weights alone.
  bool is_constant(const std::string& name) const;

  // A value from another node becomes an input, or an initializer if it depends only on weights and
  // shapes. If `values` lacks it, that node comes along. The outputs are what the rest of the model
  // would take, so the nodes may fuse as they did.
  Piece cut(const NodeSet& nodes, const Values& values) const;
  // With every value that these nodes make as an output.
  Piece exposed(const NodeSet& nodes) const;

 private:
  enum class Origin : uint8_t { Weights, Shapes, Data };

  std::optional<int> maker_of(std::string_view name) const;
  Origin origin_of(std::string_view name) const;
  Origin find_origin(int number) const;
  Piece assemble(const NodeSet& wanted, const Values& values, bool expose) const;
  void add_sources(Piece& piece, const Values& values) const;
  onnx::ValueType output_type(const std::string& name, const Values& values) const;

  const TestCase& whole_;
  std::vector<const onnx::Node*> nodes_;
  std::vector<std::vector<std::string_view>> reads_;
  std::vector<Origin> origins_;
  std::unordered_map<std::string_view, int> makers_;
  std::unordered_map<std::string_view, NodeSet> readers_;
  std::unordered_map<std::string_view, const onnx::ValueType*> declared_;
  std::set<std::string_view> weights_;
  std::set<std::string_view> outputs_;
};

// Binary search for a place to cut: a number in (low, high] for which `holds` does, and for the one
// before it does not. It is taken to hold for `high` and not for `low`.
inline int boundary(int low, int high, const std::function<bool(int)>& holds) {
  while (high - low > 1) {
    const int middle = low + ((high - low) / 2);
    (holds(middle) ? high : low) = middle;
  }
  return high;
}

// The same, but it tests `high` too, and is quick when the answer is near `low`.
inline std::optional<int> early_boundary(int low, int high, const std::function<bool(int)>& holds) {
  for (int step = 1; low < high; step *= 2) {
    const int next = std::min(low + step, high);
    if (holds(next)) return boundary(low, next, holds);
    low = next;
  }
  return std::nullopt;
}

}  // namespace onnxc::tools::debug
