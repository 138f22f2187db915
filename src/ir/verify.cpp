#include "ir/verify.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "ir/dim_walk.h"
#include "ir/type_checks.h"
#include "ir/walk.h"

namespace onnxc::inline ir {
namespace {

// Checks that each value and symbol is at hand where it is used, and hands on to `verify_type`.
class Verifier {
 public:
  explicit Verifier(const Graph& graph)
      : graph_(graph),
        order_(run_order(graph)),
        is_open_(graph.region_count()),
        symbols_(graph.dims().symbol_count()) {}

  void verify_region(RegionId region) {
    is_open_[region] = true;
    const std::vector<ValueId>& order = order_[region];
    for (const ValueId id : order) note_constraints(id);
    ValueId previous = kNowhere;
    bool fails = false;
    for (const ValueId id : order) {
      verify_primitive(id, std::exchange(previous, id));
      // What follows a guard that is certain to fail never runs, and may make no sense.
      const auto* guard = std::get_if<Guard>(&graph_.at(id).operation);
      fails = guard != nullptr && graph_.resolve(guard->condition).range().max < 0;
      if (fails) break;
    }
    for (const ValueId id : graph_.region(region).results)
      check(id, fails || (is_open_[graph_.at(id).region] && has_value(id)),
            "to be a value in scope");
    is_open_[region] = false;
  }

 private:
  static constexpr int32_t kNowhere = -1;

  struct SymbolFacts {
    RegionId bound_in = kNowhere;
    bool constrained = false;
  };

  void check(ValueId id, bool holds, std::string_view rule) const {
    check_rule(graph_, id, holds, rule);
  }

  bool has_value(ValueId id) const {
    return graph_.at(id).op() != Op::Guard && !gives_tuple(graph_.at(id).op());
  }

  // An excerpt takes symbols as scalars, and leaves their guards behind.
  void note_constraints(ValueId id) {
    const Primitive& primitive = graph_.at(id);
    if (const auto* guard = std::get_if<Guard>(&primitive.operation))
      for (const int symbol : guarded_.new_symbols(guard->condition))
        symbols_[symbol].constrained = true;
    for (const Binding& binding : primitive.bindings) {
      if (primitive.op() == Op::Input && binding.axis == kScalarValue)
        symbols_.at(binding.symbol).constrained = true;
    }
  }

  bool agree(Dim a, Dim b) const {
    if (a == b) return true;
    const Condition same = equal(graph_.resolve(a), graph_.resolve(b));
    if (same.proved() || same.disproved()) return same.proved();
    const int newest = (a - b).newest_symbol();
    if (newest >= 0 && symbols_[newest].constrained) return true;  // Spares a walk, most often.
    const std::vector<int> symbols = DimWalker().new_symbols(a - b);
    return std::ranges::any_of(symbols, [&](int symbol) { return symbols_[symbol].constrained; });
  }

  void verify_primitive(ValueId id, ValueId previous) {
    const Primitive& primitive = graph_.at(id);
    verify_operands(id);
    if (primitive.op() == Op::Result) verify_place_of_result(id, previous);
    verify_bindings(id);
    const auto* guard = std::get_if<Guard>(&primitive.operation);
    for (const Dim dim : guard != nullptr ? Shape{guard->condition} : dims_of(primitive)) {
      if (dim.is_constant()) continue;
      // Symbols are bound in order, so the others are bound if the newest is.
      const RegionId region = symbols_[dim.newest_symbol()].bound_in;
      check(id, region != kNowhere && is_open_[region], "its symbols to be bound");
    }
    for (const RegionId region : regions_of(primitive)) {
      check(id, region != kRootRegion && graph_.region(region).parent == primitive.region,
            "regions that lie directly inside its own");
      verify_region(region);
    }
    verify_type(graph_, id, [this](Dim a, Dim b) { return agree(a, b); });
  }

  void verify_operands(ValueId id) const {
    const Primitive& primitive = graph_.at(id);
    for (const ValueId operand : primitive.operands) {
      check(id, operand < id && is_open_[graph_.at(operand).region], "operands that are in scope");
      if (primitive.op() != Op::Result) check(id, has_value(operand), "operands that are values");
    }
  }

  void verify_place_of_result(ValueId id, ValueId previous) const {
    const Primitive& result = graph_.at(id);
    check(id, result.operands.size() == 1 && gives_tuple(graph_.at(result.operands[0]).op()),
          "an operand that gives several values");
    if (previous == result.operands[0]) return;
    const auto* sibling =
        previous == kNowhere ? nullptr : std::get_if<Result>(&graph_.at(previous).operation);
    check(id,
          sibling != nullptr && graph_.at(previous).operands == result.operands &&
              sibling->index < std::get<Result>(result.operation).index,
          "to follow its operand directly, in order");
  }

  void verify_bindings(ValueId id) {
    const Primitive& primitive = graph_.at(id);
    const Op op = primitive.op();
    const Type& type = primitive.type;
    for (const auto [symbol, axis] : primitive.bindings) {
      check(id, op == Op::Input || op == Op::Result || op == Op::ValueAsDim, "to bind nothing");
      check(id,
            axis == kScalarValue ? type == Type{.dtype = DType::I64}
                                 : type.is_tensor() && axis >= 0 && axis < std::ssize(type.shape),
            "to bind an extent or an i64 scalar");
      check(id, symbols_.at(symbol).bound_in == kNowhere, "to bind only unbound symbols");
      symbols_[symbol].bound_in = primitive.region;
      while (!bound_.empty() && !is_open_[symbols_[bound_.back()].bound_in]) bound_.pop_back();
      check(id, bound_.empty() || bound_.back() < symbol, "to bind symbols in their order");
      bound_.push_back(symbol);
    }
  }

  const Graph& graph_;
  std::vector<std::vector<ValueId>> order_;
  std::vector<bool> is_open_;  // The region being checked, and those around it.
  std::vector<SymbolFacts> symbols_;
  std::vector<int> bound_;
  DimWalker guarded_;
};

[[noreturn]] void blame(const Graph& graph, ValueId id, std::string_view problem) {
  const Primitive& primitive = graph.at(id);
  std::string text(keyword_of(primitive.operation));
  for (const ValueId operand : primitive.operands)
    text += ' ' + (operand >= 0 && operand < id ? to_string(graph.at(operand).type) : "?");
  const SourceNode node = graph.source_of(id);
  const std::string from = node.op_type.empty() ? "" : fmt::format(" of node '{}'", node.name);
  throw InternalError(printable(fmt::format("primitive {}{} ({} : {}): {}", id, from, text,
                                            to_string(primitive.type), problem)));
}

}  // namespace

void verify(const Graph& graph) { Verifier(graph).verify_region(kRootRegion); }

void verify_type(const Graph& graph, ValueId id, const std::function<bool(Dim, Dim)>& agree) {
  const Primitive& primitive = graph.at(id);
  const Type& declared = primitive.type;
  const TypeHint hint = {declared.dtype, declared.shape};
  Type inferred;
  try {
    inferred = apply_rule({graph, primitive.operands, hint, nullptr, &primitive, agree},
                          primitive.operation);
  } catch (const Error& error) {
    blame(graph, id, error.diagnostics().front().message);
  } catch (const InternalError& error) {
    blame(graph, id, error.what());
  }
  if (inferred == declared) return;
  if (!declared.is_ranked_tensor() || inferred.dtype != declared.dtype ||
      !std::ranges::equal(inferred.shape, declared.shape, agree))
    blame(graph, id, "needs the type " + to_string(inferred));
}

void check_rule(const Graph& graph, ValueId id, bool holds, std::string_view needs) {
  if (!holds) blame(graph, id, fmt::format("needs {}", needs));
}

}  // namespace onnxc::inline ir
