// Leaves a node to the run, when its definition needs ranks or axes that are not known before.
//
// The Deferred primitive holds a model of that one node. Its operands are the node's, and the
// values that the node's bodies capture. No operator has a second rule for the types of its
// results: they come from probes of its definition on made-up operands of each likely rank. A
// result keeps its rank if all probes that succeed agree on it.
#include <algorithm>
#include <unordered_set>

#include "frontend/importer/importer.h"
#include "frontend/importer/node_order.h"

namespace onnxc::frontend {
namespace {

// Guesses of ranks and lengths go this far past the largest rank that is known.
constexpr int kRankMargin = 12;

struct LoneNode {
  onnx::Model model;
  Values operands;  // One for each input of the model.
};

std::vector<onnx::Opset> imports_of(const Opsets& opsets) {
  std::vector<onnx::Opset> imports;
  for (const auto& [domain, version] : opsets) imports.push_back({domain, version});
  return imports;
}

LoneNode isolate(const Importer& importer, const Site& site) {
  constexpr int64_t kIrVersion = 10;
  LoneNode lone = {.model = {.ir_version = kIrVersion, .opsets = imports_of(*site.scope.opsets)}};
  onnx::Graph& graph = lone.model.graph;
  onnx::Node& node = graph.nodes.emplace_back(site.node);
  node.name = importer.source(site.record).name;

  std::unordered_set<std::string_view> taken;
  const auto take = [&](std::string_view name, Value value) {
    if (!taken.insert(name).second) return;
    const Type& type = value.type();
    graph.inputs.push_back({std::string(name), {type.containers, type.key, type.dtype}});
    lone.operands.push_back(value);
  };
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (site.operands[i]) {
      take(site.node.inputs[i], site.operands[i]);
    } else {
      node.inputs[i].clear();  // A name that the caller of a function has left out.
    }
  }
  for (const std::string_view name : captured_names(site.node)) {
    const Scope::Slot* slot = site.scope.find(name);
    if (slot != nullptr && slot->value) take(name, slot->value);
  }
  for (const std::string& name : node.outputs) {
    if (!name.empty()) graph.outputs.push_back({name});
  }

  ErrorList errors;
  const Survey reached =
      survey(importer.context().catalog, graph.nodes, *site.scope.opsets, errors);
  errors.throw_if_any();
  for (const LocalFunction* function : reached.functions) {
    lone.model.functions.push_back(*function->definition);
    lone.model.functions.back().opsets = imports_of(function->opsets);
  }
  return lone;
}

bool is_unranked_tensor(Value value) { return value.type().is_tensor() && !value.type().ranked; }

// Short vectors may be lists of axes or sizes, so they keep their length and their known elements.
// The extents of anything else could only contradict a guess.
Value stand_in(Graph& scratch, Value operand, int rank_if_unknown) {
  Type type = operand.type();
  const bool is_list = type.is_static() && type.shape.size() <= 1;
  if (const auto* known = operand.as<Constant>(); known != nullptr && is_list)
    return constant(scratch, known->tensor);
  if (is_unranked_tensor(operand)) type = {type.dtype, Shape(rank_if_unknown)};
  if (!is_list) std::ranges::fill(type.shape, kUnknownExtent);
  return input(scratch, "operand", type);
}

// What the probes have shown so far.
class ResultTypes {
 public:
  void add(const Values& results, bool ranks_unknown) {
    const bool first = !types_;
    if (first) types_.emplace();
    for (size_t i = 0; i < results.size(); ++i) {
      const Type& seen = results[i].type();
      if (first) types_->push_back(seen);
      Type& type = (*types_)[i];
      type.ranked =
          type.ranked && seen.ranked && !ranks_unknown && type.shape.size() == seen.shape.size();
      type.bottom = false;
      type.shape = Shape(type.ranked ? seen.shape.size() : 0, kUnknownExtent);
    }
  }

  // Most probes fail by their ranks. Any other error is the node's own.
  void add(const Error& error) {
    if (!error_ || error_->kind == Kind::ShapeMismatch) error_ = error.diagnostics().front();
  }

  bool empty() const { return !types_; }
  bool settled() const {
    return types_ && std::ranges::none_of(*types_, [](const Type& type) { return type.ranked; });
  }

  std::vector<Type> get() const {
    if (types_) return *types_;
    if (error_->kind == Kind::ShapeMismatch)
      throw Error(Kind::ShapeMismatch, "the operands fit together at no rank and along no axes");
    Diagnostic cause = *error_;
    cause.message = cause.message.substr(0, cause.message.find('\n'));  // Not the made-up operands.
    throw Error(std::move(cause));
  }

 private:
  std::optional<std::vector<Type>> types_;
  std::optional<Diagnostic> error_;
};

class Probes {
 public:
  Probes(ImportContext& context, const LoneNode& lone, const Opsets& opsets)
      : context_(context), lone_(lone), opsets_(opsets) {
    for (const Value operand : lone.operands) {
      last_guess_ = std::max(last_guess_, operand.rank() + kRankMargin);
      unranked_count_ += is_unranked_tensor(operand) ? 1 : 0;
    }
  }

  // Several unknown ranks first rise together, and then only the first does. Neither way alone
  // would tell a rank that is fixed from one that is their difference or their maximum.
  std::vector<Type> run() && {
    const int last = unranked_count_ == 0 ? 0 : last_guess_;
    for (int rank = 0; rank <= last && !types_.settled(); ++rank) {
      try_lengths(rank, rank);
      if (unranked_count_ > 1 && rank != 1) try_lengths(rank, 1);
    }
    return types_.get();
  }

 private:
  void try_lengths(int first, int others) {
    for (int length = 0; length <= last_guess_ && !types_.settled(); ++length) {
      Probe probe = {.length = length};
      attempt(first, others, probe);
      if (!probe.length_guessed) return;
    }
  }

  // `first` is the rank of the first unranked operand, and `others` that of the rest.
  void attempt(int first, int others, Probe& probe) {
    Graph scratch;
    ErrorList errors;
    try {
      Values inputs;
      int rank = first;
      for (const Value operand : lone_.operands) {
        inputs.push_back(stand_in(scratch, operand, rank));
        if (is_unranked_tensor(operand)) rank = others;
      }
      Importer importer(context_, scratch, errors, &probe);
      const Values results = importer.import_main(lone_.model.graph, opsets_, inputs);
      // If only the last guess fits, so may the next.
      const bool may_continue =
          types_.empty() && std::max<int64_t>(first, probe.length) == last_guess_;
      types_.add(results, probe.ranks_unknown || may_continue);
    } catch (const Error& error) {
      types_.add(error);
    }
  }

  ImportContext& context_;
  const LoneNode& lone_;
  const Opsets& opsets_;
  int last_guess_ = kRankMargin;
  int unranked_count_ = 0;
  ResultTypes types_;
};

}  // namespace

Values defer_node(Importer& importer, const Site& site, const std::string& reason) {
  const LoneNode lone = isolate(importer, site);
  const std::vector<Type> types = Probes(importer.context(), lone, *site.scope.opsets).run();
  const Values wanted =
      deferred(importer.graph(), {onnx::serialize_model(lone.model), reason}, lone.operands, types);
  Values results;
  auto next = wanted.begin();
  for (const std::string& name : site.node.outputs)
    results.push_back(name.empty() ? Value() : *next++);
  return results;
}

}  // namespace onnxc::frontend
