#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "ir/builder.h"
#include "ir/fields.h"
#include "ir/text.h"
#include "ir/text/infer.h"
#include "ir/text/literals.h"
#include "ir/text/words.h"
#include "ir/verify_types.h"
#include "ir/walk.h"

namespace onnxc::inline ir::text {
namespace {

constexpr size_t kMaxRegionDepth = 256;

class Parser {
 public:
  Parser(Scanner& in, Graph& graph) : in_(in), graph_(graph), dims_(in, graph.dims()) {}

  void run() {
    graph_.set_results(statements());
    if (!in_.at_end()) in_.fail_expecting("nothing after the last return");
    ModelInfo& info = graph_.info();
    for (const ValueId id : graph_.root().inputs) {
      const Primitive& input = graph_.at(id);
      info.inputs.push_back({std::get<Input>(input.operation).name, to_string(input.type)});
    }
    for (const ValueId id : graph_.root().results)
      info.outputs.push_back(
          {fmt::format("output{}", info.outputs.size()), to_string(graph_.at(id).type)});
  }

 private:
  using Names = std::vector<std::string_view>;

  // Those of one region, up to and including its `return`.
  std::vector<Value> statements() {
    if (scopes_.size() == kMaxRegionDepth) in_.fail("regions are nested too deeply");
    scopes_.emplace_back();
    for (in_.skip_statement_ends(); !in_.accept_word("return"); in_.skip_statement_ends()) {
      if (in_.at_statement_end()) in_.fail_expecting("'return'");
      statement();
      if (!in_.at_statement_end()) in_.fail_expecting("the end of the statement");
    }
    std::vector<Value> results;
    while (!in_.at_statement_end()) {
      if (!results.empty()) in_.expect(",");
      results.push_back(value_named(in_.word()));
    }
    in_.skip_statement_ends();
    scopes_.pop_back();
    return results;
  }

  void statement() {
    if (in_.accept("(")) return tuple_assignment();
    const std::string_view first = in_.word();
    if (in_.accept("=")) return assignment(first);
    if (first == "symbol") return dims_.symbol_statement();
    if (first == "dim") return dims_.dim_statement();
    if (first == "node") return node_statement();
    if (first == "require") return require_statement();
    if (first == "guard") return guard_statement();
    in_.fail_expecting("'='");
  }

  void node_statement() {
    const int64_t label = in_.integer();
    nodes_[label] = static_cast<int32_t>(graph_.info().nodes.size());
    graph_.info().nodes.push_back(
        {.source = {
             .name = parse_string(in_), .op_type = parse_string(in_), .opset = in_.integer()}});
  }

  void require_statement() {
    const Dim left = dims_.dim();
    const bool is_equality = in_.accept("==");
    if (!is_equality) in_.expect(">=");
    const Dim right = dims_.dim();
    read_origins();
    require(graph_, is_equality ? equal(left, right) : at_least(left, right), Kind::ShapeMismatch,
            is_equality ? "{} differs from {}" : "{} is less than {}", {left, right});
  }

  void guard_statement() {
    Guard guard{};
    for_each_field(guard, [&](std::string_view, auto& field) { read(field); });
    if (guard.message.texts.size() != guard.message.values.size() + 1)
      in_.fail("a guard's message needs one more text than values");
    add(std::move(guard), {}, Type{});
  }

  void assignment(std::string_view name) {
    Operation operation = read_keyword();
    const auto op = static_cast<Op>(operation.index());
    if (op == Op::Input) return define({name}, {input(name)});
    if (op == Op::Guard) in_.fail("a guard has no value to name");
    const std::vector<Value> operands = op == Op::Constant ? std::vector<Value>() : read_operands();
    read_fields(operation);
    if (const auto* constant = std::get_if<Constant>(&operation)) {
      const Type type = {constant->tensor.dtype(), to_shape(constant->tensor.extents())};
      define({name}, {add(std::move(operation), {}, type)});
    } else if (gives_tuple(op)) {
      define({name}, {add(std::move(operation), operands, Type{})});
    } else if (in_.accept(":")) {
      const Type type = op == Op::Result ? dims_.declaring_type() : dims_.type();
      define({name}, {add(std::move(operation), operands, type)});
    } else {
      define({name}, build(operation, operands));
    }
  }

  void tuple_assignment() {
    Names names = {in_.word()};
    while (in_.accept(",")) names.push_back(in_.word());
    in_.expect(")");
    in_.expect("=");
    Operation operation = read_keyword();
    const std::vector<Value> operands = read_operands();
    read_fields(operation);
    define(names, build(operation, operands));
  }

  Value input(std::string_view default_name) {
    Input operation{at_string(in_) ? parse_string(in_) : std::string(default_name)};
    return add(std::move(operation), {}, dims_.declaring_type());
  }

  Value add(Operation operation, const std::vector<Value>& operands, const Type& type) {
    std::vector<Binding> bindings;
    if (in_.accept_word("binds")) {
      bindings = in_.list([&] { return read_binding(type); });
    } else if (std::holds_alternative<Input>(operation) ||
               std::holds_alternative<Result>(operation)) {
      bindings = bind_unbound_extents(type);
    }
    read_origins();
    const Value value = graph_.add(std::move(operation), operands, type, std::move(bindings));
    unchecked_.push_back(value.id());
    return value;
  }

  std::vector<Value> build(const Operation& operation, const std::vector<Value>& operands) {
    const Hint hint = parse_hint(static_cast<Op>(operation.index()), in_, dims_);
    read_origins();
    try {
      check_typed_primitives();
      return infer(graph_, operation, operands, hint);
    } catch (const InternalError& broken) {
      // What the builder takes on trust from an operator's definition, text can get wrong.
      in_.fail(fmt::format("the builder cannot add this primitive: {}", broken.what()));
    }
  }

  // The builder looks into its operands, and into theirs, and relies on what it finds.
  void check_typed_primitives() {
    for (const ValueId id : std::exchange(unchecked_, {})) {
      verify_types(graph_, id, [](Dim a, Dim b) { return !equal(a, b).disproved(); });
      const Type& type = graph_.at(id).type;
      if (!type.is_tensor()) continue;
      const auto is_extent = [](Dim dim) {
        return dim.range().max >= 0 && dim.range().min <= kMaxExtent;
      };
      check_rule(graph_, id, std::all_of(type.shape.begin(), type.shape.end(), is_extent),
                 "dimensions that a tensor can have");
      if (type.is_static()) element_count(type.extents());
    }
  }

  Binding read_binding(const Type& type) {
    Binding binding = {dims_.symbol_number(), kScalarValue};
    in_.expect(":");
    if (!in_.accept_word("value")) {
      binding.axis = in_.small_integer();
      if (binding.axis < 0 || binding.axis >= std::ssize(type.shape))
        in_.fail(fmt::format("there is no axis {} to bind a symbol to", binding.axis));
    }
    bound_symbols_.insert(binding.symbol);
    return binding;
  }

  std::vector<Binding> bind_unbound_extents(const Type& type) {
    std::vector<Binding> bindings;
    for (int axis = 0; type.is_tensor() && axis < std::ssize(type.shape); ++axis) {
      const int symbol = type.shape[axis].newest_symbol();
      if (symbol >= 0 && type.shape[axis] == graph_.dims().symbol_dim(symbol) &&
          bound_symbols_.insert(symbol).second)
        bindings.push_back({symbol, axis});
    }
    return bindings;
  }

  void read_origins() {
    std::vector<int32_t> origins;
    while (in_.accept("@")) {
      const auto node = nodes_.find(in_.integer());
      if (node == nodes_.end()) in_.fail("a node is used before it is declared");
      origins.push_back(node->second);
    }
    graph_.set_origins(std::move(origins));
  }

  Operation read_keyword() {
    const std::string_view keyword = in_.word();
    std::optional<Operation> operation = operation_named(keyword);
    if (!operation) in_.fail(fmt::format("unknown operation '{}'", keyword));
    return std::move(*operation);
  }

  // They end at the first word that may be a field or a hint.
  std::vector<Value> read_operands() {
    std::vector<Value> operands;
    for (auto word = in_.peek_word(); !word.empty(); word = in_.peek_word()) {
      const bool ends = word == "true" || word == "false" || word == "base64" ||
                        enumerator_named<Combiner>(word) || dtype_from_name(word);
      if (ends && !find_value(word)) break;
      operands.push_back(value_named(in_.word()));
    }
    return operands;
  }

  void read_fields(Operation& operation) {
    if (has_written_fields(static_cast<Op>(operation.index())))
      for_each_field(operation, [&](std::string_view, auto& field) { read(field); });
    replace_regions(operation, [&](RegionId) {
      in_.expect("{");
      const RegionId region = graph_.add_region([&] { return statements(); });
      in_.expect("}");
      return region;
    });
  }

  void read(int& field) { field = in_.small_integer(); }
  void read(int64_t& field) { field = in_.integer(); }
  void read(std::string& field) { field = parse_string(in_); }
  void read(Dim& field) { field = dims_.dim(); }
  void read(Tensor& field) { field = parse_tensor(in_); }

  // A flag and a rounding may be left out.
  void read(bool& field) {
    field = in_.accept_word("true") || (!in_.accept_word("false") && field);
  }
  void read(Narrowing::Round& field) {
    if (enumerator_named<Narrowing::Round>(in_.peek_word())) read<Narrowing::Round>(field);
  }

  void read(Kind& field) {
    const std::optional<Kind> kind = kind_named(in_.hyphenated_word());
    if (!kind) in_.fail("unknown kind of error");
    field = *kind;
  }

  void read(Attributes::value_type& field) {
    read(field.first);
    in_.expect("=");
    read(field.second);
  }

  template <class Enum>
    requires std::is_enum_v<Enum>
  void read(Enum& field) {
    const std::optional<Enum> value = enumerator_named<Enum>(in_.peek_word());
    if (!value) in_.fail_expecting(fmt::format("a word such as '{}'", words_for(field).back()));
    in_.word();
    field = *value;
  }

  template <class Item>
  void read(std::vector<Item>& field) {
    field = in_.list([this] {
      Item item{};
      read(item);
      return item;
    });
  }

  void define(const Names& names, const std::vector<Value>& values) {
    if (names.size() != values.size())
      in_.fail(fmt::format("there are {} names for {} values", names.size(), values.size()));
    for (size_t i = 0; i < names.size(); ++i)
      if (!scopes_.back().emplace(names[i], values[i]).second)
        in_.fail(fmt::format("'{}' is defined twice", names[i]));
  }

  Value find_value(std::string_view name) const {
    for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope)
      if (const auto found = scope->find(name); found != scope->end()) return found->second;
    return {};
  }

  Value value_named(std::string_view name) const {
    const Value value = find_value(name);
    if (!value) in_.fail(fmt::format("unknown value '{}'", name));
    return value;
  }

  Scanner& in_;
  Graph& graph_;
  DimParser dims_;
  std::vector<std::unordered_map<std::string_view, Value>> scopes_;  // One for each open region.
  std::unordered_set<int> bound_symbols_;
  std::vector<ValueId> unchecked_;  // Added as they stand, since the builder was last called.
  std::unordered_map<int64_t, int32_t> nodes_;  // By label.
};

}  // namespace
}  // namespace onnxc::inline ir::text

std::unique_ptr<onnxc::Graph> onnxc::ir::parse_graph(std::string_view source) {
  auto graph = std::make_unique<Graph>();
  text::Scanner in(source);
  try {
    text::Parser(in, *graph).run();
  } catch (const Error& error) {
    const Diagnostic& cause = error.diagnostics().front();
    if (cause.kind == Kind::BadIrText || cause.kind == Kind::OutOfMemory) throw;
    in.fail(cause.message);
  } catch (const RegionFails&) {
    in.fail("the operands of this primitive cannot fit");
  }
  return graph;
}
