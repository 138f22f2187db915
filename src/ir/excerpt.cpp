#include <set>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "ir/dim_walk.h"
#include "ir/walk.h"

namespace onnxc::inline ir {
namespace {

constexpr int64_t kMaxCopiedConstantBytes = 1024;

bool is_copied_constant(const Primitive& primitive) {
  const auto* constant = std::get_if<Constant>(&primitive.operation);
  return constant != nullptr && (constant->tensor.dtype() == DType::String ||
                                 constant->tensor.byte_size() <= kMaxCopiedConstantBytes);
}

// Surveys what the primitives use and bind, then declares symbols and inputs, then copies.
class Excerpter {
 public:
  explicit Excerpter(const Graph& graph) : graph_(graph), liveness_(graph) {}

  Excerpt run(std::span<const ValueId> primitives, std::span<const ValueId> results) {
    for (const ValueId id : primitives)
      if (graph_.at(id).op() == Op::Input) survey_use(id);
    const size_t listed_inputs = excerpt_.operands.size();
    survey(primitives, results);
    excerpt_.graph = std::make_unique<Graph>();
    declare_symbols();
    declare_inputs(listed_inputs);
    target().set_results(copy(primitives, results));
    return std::move(excerpt_);
  }

 private:
  Graph& target() const { return *excerpt_.graph; }

  void survey(std::span<const ValueId> primitives, std::span<const ValueId> results) {
    for (const ValueId id : primitives) {
      const Primitive& primitive = graph_.at(id);
      if (primitive.op() == Op::Constant) continue;
      for (const ValueId operand : primitive.operands) survey_use(operand);
      for (const Dim dim : dims_of(primitive)) survey_dim(dim);
      for (const Binding& binding : primitive.bindings) bound_symbols_.insert(binding.symbol);
      for (const RegionId region : regions_of(primitive)) {
        liveness_.add(region);
        survey(liveness_.order(region), graph_.region(region).results);
      }
      defined_.insert(id);
    }
    for (const ValueId id : results) survey_use(id);
  }

  void survey_use(ValueId id) {
    if (is_copied_constant(graph_.at(id)) || !defined_.insert(id).second) return;
    excerpt_.operands.push_back(id);
    for (const Dim dim : graph_.at(id).type.shape) survey_dim(dim);
  }

  void survey_dim(Dim dim) {
    for (const int symbol : walker_.new_symbols(dim)) used_symbols_.insert(symbol);
  }

  // Symbols from outside come first, since the scalar inputs bind them first.
  void declare_symbols() {
    for (const int symbol : used_symbols_)
      if (!bound_symbols_.contains(symbol)) excerpt_.symbols.push_back(symbol);
    const auto declare = [&](int number) {
      const Symbol& symbol = graph_.dims().symbol(number);
      symbol_numbers_[number] = target().dims().symbol_count();
      dims_.replace(number, target().dims().new_symbol(symbol.name, symbol.meaning, symbol.range));
    };
    for (const int symbol : excerpt_.symbols) declare(symbol);
    for (const int symbol : bound_symbols_) declare(symbol);
  }

  void declare_inputs(size_t listed_inputs) {
    for (const int symbol : excerpt_.symbols) {
      target().add(Input{graph_.dims().symbol(symbol).name}, {}, {.dtype = DType::I64},
                   {{symbol_numbers_.at(symbol), kScalarValue}});
    }
    for (size_t i = 0; i < excerpt_.operands.size(); ++i) {
      const ValueId id = excerpt_.operands[i];
      if (i < listed_inputs) {
        copy_primitive(id);
      } else {
        values_[id] = target().add(Input{"operand" + std::to_string(i)}, {},
                                   map_dims(graph_.at(id).type, std::ref(dims_)));
      }
    }
  }

  std::vector<Value> copy(std::span<const ValueId> primitives, std::span<const ValueId> results) {
    for (const ValueId id : primitives) {
      const Primitive& primitive = graph_.at(id);
      if (primitive.op() != Op::Constant && !values_.contains(id)) copy_primitive(id);
    }
    return values_of(results);
  }

  void copy_primitive(ValueId id) {
    const Primitive& primitive = graph_.at(id);
    const std::vector<Value> operands = values_of(primitive.operands);
    Operation operation = map_dims(primitive.operation, std::ref(dims_));
    replace_regions(operation, [&](RegionId region) {
      return target().add_region(
          [&] { return copy(liveness_.order(region), graph_.region(region).results); });
    });
    std::vector<Binding> bindings = primitive.bindings;
    for (Binding& binding : bindings) binding.symbol = symbol_numbers_.at(binding.symbol);
    target().set_origins(origins_of(primitive));
    values_[id] = target().add(std::move(operation), operands,
                               map_dims(primitive.type, std::ref(dims_)), std::move(bindings));
  }

  // Constants are copied where they are used; the graph finds the copies that it has already.
  std::vector<Value> values_of(std::span<const ValueId> ids) {
    std::vector<Value> values;
    for (const ValueId id : ids) {
      const Primitive& primitive = graph_.at(id);
      if (is_copied_constant(primitive)) {
        target().set_origins({});
        values.push_back(target().add(primitive.operation, {}, primitive.type));
      } else {
        values.push_back(values_.at(id));
      }
    }
    return values;
  }

  std::vector<int32_t> origins_of(const Primitive& primitive) {
    std::vector<NodeRecord>& nodes = target().info().nodes;
    std::vector<int32_t> origins;
    for (const int32_t origin : primitive.origins) {
      const auto [entry, is_new] = node_numbers_.emplace(origin, nodes.size());
      if (is_new) nodes.push_back(graph_.info().nodes.at(origin));
      origins.push_back(entry->second);
    }
    return origins;
  }

  const Graph& graph_;
  Liveness liveness_;
  Excerpt excerpt_;

  std::unordered_set<ValueId> defined_;  // By the excerpt, or as one of its operands.
  DimWalker walker_;
  std::set<int> used_symbols_;
  std::set<int> bound_symbols_;

  // From the graph to the excerpt.
  std::unordered_map<ValueId, Value> values_;
  std::unordered_map<int, int> symbol_numbers_;
  std::unordered_map<int32_t, int32_t> node_numbers_;
  DimSubstitution dims_;
};

}  // namespace

Excerpt excerpt(const Graph& graph, std::span<const ValueId> primitives,
                std::span<const ValueId> results) {
  return Excerpter(graph).run(primitives, results);
}

}  // namespace onnxc::inline ir
