// Walks ONNX graphs, bodies and function calls, and imports each node into one IR graph. Private to
// this folder.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/support/diagnostic.h"
#include "frontend/importer/catalog.h"
#include "frontend/importer/import.h"
#include "frontend/importer/node.h"
#include "frontend/onnx/model.h"
#include "ir/graph.h"

namespace onnxc::frontend {

// Collects the independent errors of a model.
class ErrorList {
 public:
  void add(Diagnostic diagnostic) {
    diagnostics_.emplace_back(std::move(diagnostic)).stage = Stage::Define;
  }
  void add(Kind kind, std::string message, const SourceNode& node = {}) {
    add({.kind = kind, .message = std::move(message), .node = node});
  }
  size_t count() const { return diagnostics_.size(); }
  // One Error, in the order in which they were added.
  void throw_if_any() const {
    if (!diagnostics_.empty()) throw Error(diagnostics_);
  }

 private:
  std::vector<Diagnostic> diagnostics_;
};

// Abandons a definition for a deferred subgraph.
struct NeedsRunTime {
  std::string reason;
};

// Abandons a node whose body has an error, which is in the ErrorList already.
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

// A shape-inference probe: a definition on made-up operands, to learn the types of a deferred
// node's results.
struct Probe {
  int64_t length = 0;  // For every list whose length is unknown.
  bool length_guessed = false;
  bool ranks_unknown = false;

  int64_t guess_length() {
    length_guessed = true;
    return length;
  }
};

// Decides where a Reshape may take a computed size as it stands: see zero_sizes.cpp.
class ZeroSizes {
 public:
  using Place = std::pair<int32_t, int>;  // The record of a Reshape, and an axis of its result.
  using Symbols = std::set<int>;

  // For each size of a Reshape of `count` elements. True if a guard is to refuse the copy.
  bool may_refuse_copy(const Graph& graph, Place place, Dim given, Dim old, Dim count);

  // After the first definition. Each set of the inputs' symbols is to be tried at 0.
  std::set<Symbols> begin_probes();
  void probe_succeeded(const Graph& graph);
  void probe_failed() { copies_.clear(); }
  // True if the model must be defined once more.
  bool end_probes();

 private:
  enum class Stage : uint8_t { First, Probe, Last };

  Stage stage_ = Stage::First;
  std::set<Place> guarded_;
  std::set<Symbols> probes_;
  std::set<std::pair<Place, RegionId>> copies_;  // Of the present probe.
  bool has_valid_copy_ = false;
};

// What an Importer shares with its probes.
struct ImportContext {
  const Catalog& catalog;
  int64_t definitions_left;  // Bounds the work of loops and probes inside one another.
  ZeroSizes& zero_sizes;
};

class Importer {
 public:
  Importer(ImportContext& context, Graph& graph, ErrorList& errors, Probe* probe = nullptr)
      : context_(context), graph_(graph), errors_(errors), probe_(probe) {}

  // `inputs` has a value for each input of `main`, or null where its initializer stands in.
  // Throws Error with all of the errors.
  Values import_main(const onnx::Graph& main, const Opsets& opsets, std::span<const Value> inputs);
  Values import_body(const Site& owner, std::string_view name, const onnx::Graph& body,
                     std::span<const Value> inputs);

  ImportContext& context() const { return context_; }
  Graph& graph() const { return graph_; }
  Probe* probe() const { return probe_; }  // Null unless this is one.
  const SourceNode& source(int32_t record) const { return graph_.info().nodes[record].source; }
  std::vector<Type>& remembered_types(int32_t record) { return remembered_types_[record]; }

 private:
  using Place = std::pair<int32_t, std::string>;  // A node's record, and which of its bodies.

  Values import_graph(const onnx::Graph& graph, Scope scope, std::span<const Value> inputs,
                      const Place& place);
  int32_t first_record(const onnx::Graph& graph, const Scope& scope, const Place& place);
  void declare_names(const onnx::Graph& graph, Scope& scope, std::span<const Value> inputs,
                     int32_t first);
  void report_cycle(std::span<const int> cycle, int32_t first);
  Values find_outputs(const onnx::Graph& graph, const Scope& scope);

  void import_node(const onnx::Node& node, Scope& scope, int32_t record);
  bool find_operands(Site& site);
  std::optional<Values> try_node(const Site& site, const Callee& callee);
  Values results_of(const Site& site, const Callee& callee);
  Values call_operator(const Site& site, const Operator& row);
  Values call_function(const Site& site, const LocalFunction& function);
  void report(const Site& site, const Error& error);
  void fail(Kind kind, std::string message, const SourceNode& node = {});

  ImportContext& context_;
  Graph& graph_;
  ErrorList& errors_;
  Probe* probe_;
  int64_t failures_ = 0;  // Errors, and nodes that were skipped because of one.
  std::map<Place, int32_t> first_records_;
  std::unordered_map<int32_t, std::vector<Type>> remembered_types_;
};

// The tensor, if it follows from constants alone. Leaves long work to the run.
std::optional<Tensor> folded(Value value);

// ---- survey.cpp

inline constexpr int kMaxNesting = 100;                     // Of bodies and calls together.
inline constexpr int64_t kMaxExpansion = int64_t{1} << 20;  // Nodes that calls may add to a model.

struct Survey {
  int64_t expanded_size = 0;                    // In nodes, with every call inlined.
  std::vector<const LocalFunction*> functions;  // Those that are called.
};

// Adds unknown operators to `errors`. If nothing may be defined, it throws them all: for an opset
// from the future, a function that calls itself, and past the limits above.
Survey survey(const Catalog& catalog, std::span<const onnx::Node> nodes, const Opsets& opsets,
              ErrorList& errors);

// ---- ports.cpp

// Adds the graph's inputs and their ports. Gives a value for each input of `main`, which is null
// where an initializer stands in. If an input has no type or an option is wrong, it throws all
// errors.
std::vector<Value> import_inputs(Graph& graph, const onnx::Graph& main,
                                 const ImportOptions& options, ErrorList& errors);

Port output_port(const onnx::ValueInfo& output, const Type& inferred);

// ---- deferral.cpp

// Leaves a node to the run, in a deferred subgraph.
Values defer_node(Importer& importer, const Site& site, const std::string& reason);

}  // namespace onnxc::frontend
