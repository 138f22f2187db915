#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "ir/builder/emit.h"
#include "ir/fields.h"
#include "ir/text.h"
#include "ir/text/dims.h"
#include "ir/text/literals.h"
#include "ir/verify.h"

namespace onnxc::inline ir::text {
namespace {

constexpr size_t kMaxRegionDepth = 256;

template <size_t... kIndices>
Operation blank_operation(size_t index, std::index_sequence<kIndices...>) {
  Operation operation;
  ((index == kIndices ? void(operation.emplace<kIndices>()) : void()), ...);
  return operation;
}

// Takes the builder's own function where that adapts the operands.
Value build_untyped(Graph& graph, const Operation& operation, const std::vector<Value>& x,
                    const TypeHint& hint) {
  const auto is = [&]<class T>(const T*& fields, size_t fewest, size_t most) {
    fields = std::get_if<T>(&operation);
    return fields != nullptr && x.size() >= fewest && x.size() <= most;
  };
  const std::span<const Value> all = x;
  if (const MatMul* op = nullptr; is(op, 2, 2)) return matmul(x[0], x[1], op->compute);
  if (const Scatter* op = nullptr; is(op, 2, x.size()))
    return scatter(x[0], op->follows, all.subspan(2), x[1], op->combiner);
  if (!hint.shape) return build(graph, operation, x, hint);
  const Shape& shape = *hint.shape;
  if (const Reshape* op = nullptr; is(op, 1, 1)) return reshape(x[0], shape);
  if (const Broadcast* op = nullptr; is(op, 1, 1)) return broadcast_to(x[0], shape);
  if (const Slice* op = nullptr; is(op, 1, 1)) return slice(x[0], op->starts, op->steps, shape);
  if (const Pad* op = nullptr; is(op, 2, 2)) return pad(x[0], x[1], op->before, shape);
  if (const Gather* op = nullptr; is(op, 1, x.size()))
    return gather(x[0], op->follows, all.subspan(1), shape);
  if (const Convolution* op = nullptr; is(op, 2, 2))
    return convolution(x[0], x[1], op->window, op->groups, shape, op->compute);
  return build(graph, operation, x, hint);
}

class Parser {
 public:
  Parser(Scanner& in, Graph& graph, ValueNames* names)
      : in_(in), graph_(graph), dims_(in, graph.dims()), names_(names) {}

  void run() {
    graph_.set_results(statements());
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
    if (names_ != nullptr)
      for (const auto& [name, value] : scopes_.back()) (*names_)[std::string(name)] = value.id();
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
    for_each_field(guard, [&](auto& field) { read(field); });
    if (guard.message.texts.size() != guard.message.values.size() + 1)
      in_.fail("a guard's message needs one more text than values");
    add(std::move(guard), {}, Type{});
  }

  void assignment(std::string_view name) {
    Operation operation = read_keyword();
    const Op op = op_of(operation);
    if (op == Op::Input) return define({name}, {input(name)});
    if (op == Op::Guard) in_.fail("a guard has no value to name");
    const std::vector<Value> operands =
        op == Op::Constant ? std::vector<Value>() : read_operands(operation);
    read_fields(operation);
    if (op == Op::Constant) {
      define({name}, {add(operation, {}, infer_type(graph_, operation, {}))});
    } else if (gives_tuple(op)) {
      define({name}, {add(std::move(operation), operands, Type{})});
    } else if (in_.accept(":")) {
      const Type type = op == Op::Result ? dims_.declaring_type() : dims_.type();
      define({name}, {add(std::move(operation), operands, type)});
    } else {
      define({name}, add_untyped(operation, operands));
    }
  }

  void tuple_assignment() {
    Names names = {in_.word()};
    while (in_.accept(",")) names.push_back(in_.word());
    in_.expect(")");
    in_.expect("=");
    Operation operation = read_keyword();
    const std::vector<Value> operands = read_operands(operation);
    read_fields(operation);
    define(names, add_untyped(operation, operands));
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
      bindings = builder::unbound_extents(graph_, type);
    }
    read_origins();
    const Value value = graph_.add(std::move(operation), operands, type, std::move(bindings));
    unchecked_.push_back(value.id());
    return value;
  }

  std::vector<Value> add_untyped(const Operation& operation, const std::vector<Value>& x) {
    TypeHint hint;
    if (dtype_from_name(in_.peek_word())) hint.dtype = parse_dtype(in_);
    if (in_.peek() == '[') hint.shape = dims_.shape();
    read_origins();
    try {
      check_typed_primitives();
      if (const auto* op = std::get_if<If>(&operation); op != nullptr && x.size() == 1)
        return if_else(x[0], op->then_region, op->else_region);
      if (const auto* op = std::get_if<Loop>(&operation); op != nullptr && x.size() >= 2)
        return while_loop(x[0], x[1], std::span(x).subspan(2), op->body);
      if (gives_tuple(op_of(operation)) || op_of(operation) == Op::Guard)
        in_.fail("only an if with a condition, or a loop with a limit and one, infers its results");
      return {build_untyped(graph_, operation, x, hint)};
    } catch (const InternalError& broken) {
      // What the builder takes on trust from an operator's definition, text can get wrong.
      in_.fail(fmt::format("the builder cannot add this primitive: {}", broken.what()));
    }
  }

  // The builder looks into its operands, and into theirs, and relies on what it finds.
  void check_typed_primitives() {
    for (const ValueId id : std::exchange(unchecked_, {})) {
      verify_type(graph_, id, [](Dim a, Dim b) { return !equal(a, b).disproved(); });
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
    return binding;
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

  // The fields that the keyword does not tell are blank.
  Operation read_keyword() {
    if (const auto op = in_.accept_keyword<BinaryOp>()) return Binary{*op};
    if (const auto op = in_.accept_keyword<UnaryOp>()) return Unary{*op};
    if (const auto op = in_.accept_keyword<CompareOp>()) return Compare{*op};
    const std::optional<Op> op = in_.peek_keyword<Op>();
    const std::string_view keyword = in_.word();
    if (!op || is_named_by_its_field(*op)) in_.fail(fmt::format("unknown operation '{}'", keyword));
    return blank_operation(static_cast<size_t>(*op),
                           std::make_index_sequence<std::variant_size_v<OperationVariant>>());
  }

  // They end at the first word that may be a field or a hint.
  std::vector<Value> read_operands(const Operation& operation) {
    std::vector<Value> operands;
    for (auto word = in_.peek_word(); !word.empty(); word = in_.peek_word()) {
      if (!find_value(word) && is_at_field(operation)) break;
      operands.push_back(value_named(in_.word()));
    }
    return operands;
  }

  bool is_at_field(const Operation& operation) {
    const std::string_view word = in_.peek_word();
    bool found = word == "true" || word == "false" || word == "base64" || dtype_from_name(word);
    for_each_field(operation, [&]<class Field>(const Field&) {
      if constexpr (std::is_enum_v<Field> && !kIsOneOf<Field, Kind>)
        found = found || in_.peek_keyword<Field>();
    });
    return found;
  }

  void read_fields(Operation& operation) {
    if (!is_named_by_its_field(op_of(operation)))
      for_each_field(operation, [&](auto& field) { read(field); });
  }

  void read(Body& field) {
    in_.expect("{");
    field = graph_.add_region([&] { return statements(); });
    in_.expect("}");
  }

  void read(int& field) { field = in_.small_integer(); }
  void read(int64_t& field) { field = in_.integer(); }
  void read(std::string& field) { field = parse_string(in_); }
  void read(Dim& field) { field = dims_.dim(); }
  void read(Tensor& field) { field = parse_tensor(in_); }

  // A flag and an enum may be left out.
  void read(bool& field) {
    field = in_.accept_word("true") || (!in_.accept_word("false") && field);
  }
  template <class Enum>
    requires std::is_enum_v<Enum>
  void read(Enum& field) {
    field = in_.accept_keyword<Enum>().value_or(field);
  }

  // Formats 1 and 2 of .oxc files have a flag here.
  void read(ComputeType& field) {
    bool allows_int8 = false;
    read(allows_int8);
    field =
        in_.accept_keyword<ComputeType>().value_or(allows_int8 ? ComputeType::AllowInt8 : field);
  }

  void read(Kind& field) { field = parse_kind(in_); }

  void read(Attributes::value_type& field) {
    read(field.first);
    in_.expect("=");
    read(field.second);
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
  ValueNames* names_;
  std::vector<std::unordered_map<std::string_view, Value>> scopes_;  // One for each open region.
  std::vector<ValueId> unchecked_;  // Added as they stand, since the builder was last called.
  std::unordered_map<int64_t, int32_t> nodes_;  // By label.
};

}  // namespace
}  // namespace onnxc::inline ir::text

std::unique_ptr<onnxc::Graph> onnxc::ir::parse_graph(std::string_view source) {
  text::Scanner in(source);
  std::unique_ptr<Graph> graph = parse_graph(in);
  if (!in.at_end()) in.fail_expecting("nothing after the last return");
  return graph;
}

std::unique_ptr<onnxc::Graph> onnxc::ir::parse_graph(text::Scanner& in, ValueNames* names) {
  auto graph = std::make_unique<Graph>();
  try {
    text::Parser(in, *graph, names).run();
  } catch (const Error& error) {
    const Diagnostic& cause = error.diagnostics().front();
    if (cause.kind == Kind::BadIrText || cause.kind == Kind::OutOfMemory) throw;
    in.fail(cause.message);
  } catch (const RegionFails&) {
    in.fail("the operands of this primitive cannot fit");
  }
  return graph;
}
