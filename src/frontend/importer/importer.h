// Walks ONNX graphs, bodies and function calls, and defines each node in one IR graph.
#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "frontend/importer/catalog.h"
#include "frontend/importer/constants.h"
#include "frontend/importer/faults.h"
#include "frontend/importer/node.h"
#include "frontend/importer/zero_sizes.h"

namespace onnxc::frontend {

// Abandons a definition for a deferred region.
struct NeedsRunTime {
  std::string reason;
};

// Abandons a node whose body has a fault, which is among the Faults already.
struct AlreadyReported {};

// The names of one graph or one call. They refer to the ONNX graph.
struct Scope {
  struct Slot {
    Value value;  // Null for an input that a call leaves out.
    bool failed = false;
  };

  const Scope* parent = nullptr;
  const Opsets* opsets = nullptr;
  std::string prefix;  // Of the names of its nodes.
  std::unordered_map<std::string_view, Slot> slots;

  const Slot* find(std::string_view name) const;  // Here or around it. Null if it is nowhere.
};

// A node that is being defined.
struct Site {
  const onnx::Node& node;
  const Scope& scope;
  int32_t record;  // In ModelInfo::nodes. The same each time that a loop's body is defined.
  Values operands;
};

// A definition on made-up operands, to learn the types of a deferred node's results.
struct Trial {
  int64_t length = 0;  // For every list whose length is unknown.
  bool length_guessed = false;
  bool ranks_unknown = false;

  int64_t guess_length() {
    length_guessed = true;
    return length;
  }
};

// What a Importer shares with its trials.
struct DefineContext {
  const Catalog& catalog;
  int64_t definitions_left;  // Bounds the work of loops and trials inside one another.
  ZeroSizes& zero_sizes;
};

class Importer {
 public:
  Importer(DefineContext& context, Graph& graph, Faults& faults, Trial* trial = nullptr)
      : context_(context), graph_(graph), faults_(faults), trial_(trial), constants_(graph) {}

  // `inputs` has a value for each input of `main`, or null where its initializer stands in.
  // Throws Error with all of the faults.
  Values define_main(const onnx::Graph& main, const Opsets& opsets, std::span<const Value> inputs);
  Values define_body(const Site& owner, std::string_view name, const onnx::Graph& body,
                     std::span<const Value> inputs);

  DefineContext& context() const { return context_; }
  Graph& graph() const { return graph_; }
  Trial* trial() const { return trial_; }  // Null unless this is one.
  Constants& constants() { return constants_; }
  const SourceNode& source(int32_t record) const { return graph_.info().nodes[record].source; }
  std::vector<Type>& remembered_types(int32_t record) { return remembered_types_[record]; }

 private:
  using Place = std::pair<int32_t, std::string>;  // A node's record, and which of its bodies.

  Values define_graph(const onnx::Graph& graph, Scope scope, std::span<const Value> inputs,
                      const Place& place);
  int32_t first_record(const onnx::Graph& graph, const Scope& scope, const Place& place);
  void declare_names(const onnx::Graph& graph, Scope& scope, std::span<const Value> inputs,
                     int32_t first);
  void report_cycle(std::span<const int> cycle, int32_t first);
  Values find_outputs(const onnx::Graph& graph, const Scope& scope);

  void define_node(const onnx::Node& node, Scope& scope, int32_t record);
  bool find_operands(Site& site);
  std::optional<Values> try_node(const Site& site, const Callee& callee);
  Values results_of(const Site& site, const Callee& callee);
  Values call_operator(const Site& site, const Operator& row);
  Values call_function(const Site& site, const LocalFunction& function);
  void report(const Site& site, const Error& error);
  void fail(Kind kind, std::string message, const SourceNode& node = {});

  DefineContext& context_;
  Graph& graph_;
  Faults& faults_;
  Trial* trial_;
  Constants constants_;
  int64_t failures_ = 0;  // Faults, and nodes that were skipped because of one.
  std::map<Place, int32_t> first_records_;
  std::unordered_map<int32_t, std::vector<Type>> remembered_types_;
};

}  // namespace onnxc::frontend
