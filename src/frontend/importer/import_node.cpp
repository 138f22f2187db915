// The Importer's work on one node: its operands, its definition, and what becomes of an error in
// it.
#include <fmt/core.h>

#include <algorithm>

#include "base/support/diagnostic.h"
#include "frontend/importer/importer.h"
#include "frontend/importer/node_order.h"
#include "ir/evaluator/evaluate.h"

namespace onnxc::frontend {
namespace {

// Blames a node for the primitives that are added in its lifetime.
class Origin {
 public:
  Origin(Graph& graph, int32_t record) : graph_(graph), outer_(graph.origins()) {
    graph.set_origins({record});
  }
  Origin(const Origin&) = delete;
  Origin& operator=(const Origin&) = delete;
  ~Origin() { graph_.set_origins(std::move(outer_)); }

 private:
  Graph& graph_;
  std::vector<int32_t> outer_;
};

// Such an error in a branch is none of the model's: the branch may be meant for other shapes.
bool depends_on_data(Kind kind) {
  return kind == Kind::ShapeMismatch || kind == Kind::IndexOutOfRange || kind == Kind::InvalidValue;
}

std::string describe_operands(const Values& operands) {
  constexpr size_t kMaxShown = 8;
  std::string text;
  for (size_t i = 0; i < std::min(operands.size(), kMaxShown); ++i) {
    text += i == 0 ? "\noperands: " : ", ";
    text += operands[i] ? to_string(operands[i].type()) : "none";
  }
  return operands.size() > kMaxShown ? text + ", ..." : text;
}

void check_input_count(const Operator& row, int count) {
  if (count >= row.min_inputs && count <= row.max_inputs) return;
  const bool too_few = count < row.min_inputs;
  const char* bound = too_few ? "at least " : "at most ";
  throw Error(Kind::InvalidGraph, fmt::format("{} takes {}{} inputs, but is given {}", row.name,
                                              row.min_inputs == row.max_inputs ? "" : bound,
                                              too_few ? row.min_inputs : row.max_inputs, count));
}

// Makes a constant of a short list of integers, which may be part of a shape. The builder then
// knows its elements even once they are mixed with dimensions. Other values stay as they are.
Value fold_shape_part(Value value) {
  constexpr int64_t kMaxLength = 64;
  const DType dtype = value.dtype();
  const bool integral = dtype == DType::I64 || dtype == DType::I32 || dtype == DType::Bool;
  if (value.op() == Op::Constant || !integral || !value.type().is_static() ||
      product(value.shape()).constant() > kMaxLength)
    return value;
  const std::optional<Tensor> known = folded(value);
  return known ? constant(value.graph(), *known) : value;
}

}  // namespace

std::optional<Tensor> folded(Value value) {
  if (const auto* known = value.as<Constant>()) return known->tensor;
  if (!value.type().is_static() || value.primitive().constness == Constness::Variable)
    return std::nullopt;
  return fold_within_limit(value.graph(), value.id());
}

void Importer::import_node(const onnx::Node& node, Scope& scope, int32_t record) {
  Site site = {node, scope, record, {}};
  const Callee callee = context_.catalog.find(node, *scope.opsets);
  const bool known = callee.builtin != nullptr || callee.function != nullptr;  // Else, surveyed.
  // The survey has read a graph that is passed to a function with the opsets of the caller.
  if (!known && errors_.count() == 0) {
    fail(Kind::UnsupportedOpset,
         fmt::format("the function that is given this graph imports no opset with {}",
                     printable(node.op_type)),
         source(record));
  }
  const std::optional<Values> results =
      find_operands(site) && known ? try_node(site, callee) : std::nullopt;
  if (!results) {
    ++failures_;
    return;
  }
  std::vector<std::string>& types = graph_.info().nodes[record].output_types;
  types.assign(node.outputs.size(), "");
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i].empty()) continue;
    Scope::Slot& slot = scope.slots.at(node.outputs[i]);
    if (slot.failed) slot = {(*results)[i]};
    types[i] = to_string((*results)[i].type());
  }
}

// False if one has failed or does not exist.
bool Importer::find_operands(Site& site) {
  bool found = true;
  for (const std::string& name : site.node.inputs) {
    const Scope::Slot* slot = name.empty() ? nullptr : site.scope.find(name);
    if (slot == nullptr && !name.empty()) {
      fail(Kind::InvalidGraph, fmt::format("nothing defines value '{}'", printable(name)),
           source(site.record));
      found = false;
    }
    if (slot != nullptr && slot->failed) found = false;
    site.operands.push_back(slot == nullptr ? Value() : slot->value);
  }
  // A captured name that does not exist is reported by the node that reads it.
  for (const std::string_view name : captured_names(site.node)) {
    const Scope::Slot* slot = site.scope.find(name);
    if (slot != nullptr && slot->failed) found = false;
  }
  return found;
}

// None if the node, or one inside it, has an error.
std::optional<Values> Importer::try_node(const Site& site, const Callee& callee) {
  const Origin origin(graph_, site.record);
  const int64_t earlier_failures = failures_;
  try {
    Values results = results_of(site, callee);
    if (failures_ == earlier_failures) return results;
  } catch (const Error& error) {
    if (failures_ == earlier_failures) report(site, error);
  } catch (const RegionFails&) {
    if (failures_ == earlier_failures) throw;
  } catch (const AlreadyReported&) {
    ONNXC_CHECK(failures_ != earlier_failures);
  } catch (const InternalError& error) {
    throw at_node(error, source(site.record));
  }
  return std::nullopt;
}

// One for each output.
Values Importer::results_of(const Site& site, const Callee& callee) {
  if (--context_.definitions_left < 0)
    throw Error(Kind::LimitExceeded, "the types in the model's nested bodies do not settle");
  Values results = callee.builtin != nullptr ? call_operator(site, *callee.builtin)
                                             : call_function(site, *callee.function);
  results.resize(site.node.outputs.size());
  for (size_t i = 0; i < results.size(); ++i) {
    const std::string& name = site.node.outputs[i];
    if (name.empty()) continue;
    if (!results[i]) {
      throw Error(Kind::InvalidGraph,
                  fmt::format("{} has no output {} to call '{}'", printable(site.node.op_type), i,
                              printable(name)));
    }
    results[i] = fold_shape_part(results[i]);
  }
  return results;
}

Values Importer::call_operator(const Site& site, const Operator& row) {
  Node node(*this, site);
  check_input_count(row, node.input_count());
  try {
    return std::visit([&](auto define) { return Values{define(node)}; }, row.define);
  } catch (const NeedsRunTime& need) {
    return defer_node(*this, site, need.reason);
  }
}

void Importer::report(const Site& site, const Error& error) {
  for (Diagnostic diagnostic : error.diagnostics()) {
    if (graph_.current_region() != kRootRegion && depends_on_data(diagnostic.kind)) {
      const Condition never = at_least(0, 1);
      require(graph_, never, diagnostic.kind, "{}", {diagnostic.message});
    }
    diagnostic.message += describe_operands(site.operands);
    diagnostic.node = source(site.record);
    errors_.add(std::move(diagnostic));
  }
}

}  // namespace onnxc::frontend
