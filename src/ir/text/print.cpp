#include <fmt/core.h>

#include <set>
#include <unordered_map>
#include <utility>

#include "ir/fields.h"
#include "ir/text.h"
#include "ir/text/literals.h"
#include "ir/walk.h"

namespace onnxc::inline ir::text {
namespace {

constexpr size_t kMaxInlineLength = 48;

class Printer {
 public:
  Printer(const Graph& graph, PrintOptions options)
      : graph_(graph), options_(options), order_(run_order(graph)), names_(graph.size()) {}

  std::string run(std::vector<std::string>* names) {
    declare_symbols();
    print_region(kRootRegion);
    if (names != nullptr) *names = std::move(names_);
    return std::move(out_);
  }

 private:
  // All at the top and in their order, which is the order of binding.
  void declare_symbols() {
    std::set<int> numbers;
    DimWalker walker;
    for (const std::vector<ValueId>& region : order_) {
      for (const ValueId id : region) {
        for (const Binding& binding : graph_.at(id).bindings) numbers.insert(binding.symbol);
        for (const Dim dim : dims_of(graph_.at(id)))
          for (const int number : walker.new_symbols(dim)) numbers.insert(number);
      }
    }
    for (const int number : numbers) {
      const Symbol& symbol = graph_.dims().symbol(number);
      out_ += "symbol " + symbol.name;
      if (symbol.range.min != 0 || symbol.range.max != kMaxExtent)
        out_ += fmt::format(" [{},{}]", symbol.range.min, symbol.range.max);
      if (!symbol.meaning.empty()) out_ += ' ' + print_string(symbol.meaning);
      out_ += '\n';
    }
  }

  void print_region(RegionId region) {
    for (const ValueId id : order_[region]) print_primitive(id);
    out_ += indent_ + "return";
    const char* separator = " ";
    for (const ValueId id : graph_.region(region).results)
      out_ += std::exchange(separator, ", ") + names_[id];
    out_ += '\n';
  }

  void print_primitive(ValueId id) {
    const Primitive& primitive = graph_.at(id);
    const std::string head = head_of(id);
    const std::string tail = type_of(primitive) + bindings_of(primitive) + origins_of(primitive);
    for (const std::string& statement : preamble_) out_ += indent_ + statement + '\n';
    preamble_.clear();

    out_ += indent_;
    out_ += head;
    for (const RegionId region : regions_of(primitive)) {
      out_ += " {\n";
      indent_ += "  ";
      print_region(region);
      indent_.resize(indent_.size() - 2);
      out_ += indent_ + '}';
    }
    out_ += tail + '\n';
  }

  std::string head_of(ValueId id) {
    const Primitive& primitive = graph_.at(id);
    std::string text;
    if (primitive.op() != Op::Guard) {
      names_[id] = fmt::format("v{}", value_count_++);
      text = names_[id] + " = ";
    }
    text += keyword_of(primitive.operation);
    for (const ValueId operand : primitive.operands) text += ' ' + names_[operand];
    const auto* cast = std::get_if<Cast>(&primitive.operation);
    const bool is_plain_cast = cast != nullptr && cast->narrowing == Narrowing{};
    if (is_named_by_its_field(primitive.op()) || is_plain_cast) return text;
    const auto* deferred = std::get_if<Deferred>(&primitive.operation);
    if (deferred != nullptr && !options_.large_constants)
      return fmt::format("{} {} {}", text, kElided, print(deferred->reason));
    for_each_field(primitive.operation, [&](const auto& field) {
      if (const std::string word = print(field); !word.empty()) text += ' ' + word;
    });
    return text;
  }

  std::string type_of(const Primitive& primitive) {
    const Op op = primitive.op();
    if (op == Op::Constant || op == Op::Guard || gives_tuple(op)) return "";
    const Type& type = primitive.type;
    const auto print_extent = [&](Dim dim) {
      return dim == kUnknownExtent && !type.is_tensor() ? "?" : print_dim(dim);
    };
    return (op == Op::Input ? " " : " : ") +
           to_string(type, [&](const Shape& shape) { return print_list(shape, print_extent); });
  }

  // A long expression is defined once, in a `dim` statement, and then goes by its name. So the text
  // is linear in the number of distinct expressions, however often they repeat within one another.
  std::string print_dim(Dim dim) {
    dim_walker_.walk(dim, [&](Dim part, const DimParts& parts) {
      const std::string text = to_string(part, dim_names_);
      if (text.size() <= kMaxInlineLength || parts.op == DimParts::Op::Symbol) return;
      const std::string name = fmt::format("${}", dim_names_.size());
      preamble_.push_back(fmt::format("dim {} = {}", name, text));
      dim_names_[part] = name;
    });
    return to_string(dim, dim_names_);
  }

  std::string bindings_of(const Primitive& primitive) const {
    if (primitive.bindings.empty()) return "";
    return " binds " + print_list(primitive.bindings, [&](const Binding& binding) {
             return graph_.dims().symbol(binding.symbol).name + ':' +
                    (binding.axis == kScalarValue ? "value" : std::to_string(binding.axis));
           });
  }

  std::string origins_of(const Primitive& primitive) {
    if (!options_.origins) return "";
    std::string text;
    for (const int32_t origin : primitive.origins) {
      const auto [entry, is_new] = node_labels_.emplace(origin, node_labels_.size());
      if (is_new) {
        const SourceNode& node = graph_.info().nodes.at(origin).source;
        preamble_.push_back(fmt::format("node {} {} {} {}", entry->second, print_string(node.name),
                                        print_string(node.op_type), node.opset));
      }
      text += fmt::format(" @{}", entry->second);
    }
    return text;
  }

  template <class Field>
  std::string print(const Field& field) {
    if constexpr (kIsOneOf<Field, bool, int, int64_t>) {
      return fmt::format("{}", field);
    } else if constexpr (kIsOneOf<Field, Kind>) {
      return std::string(name_of(field));
    } else if constexpr (kIsOneOf<Field, Body>) {
      return "";  // Regions follow the fields.
    } else if constexpr (std::is_enum_v<Field>) {
      const bool is_default = kIsOneOf<Field, ComputeType> && field == Field{};
      return is_default ? "" : std::string(keyword_of(field));
    } else if constexpr (kIsOneOf<Field, std::string>) {
      return print_string(field);
    } else if constexpr (kIsOneOf<Field, Dim>) {
      return print_dim(field);
    } else if constexpr (kIsOneOf<Field, Tensor>) {
      return print_tensor(field, options_.large_constants);
    } else if constexpr (kIsOneOf<Field, Attributes::value_type>) {
      return print(field.first) + '=' + print(field.second);
    } else {
      return print_list(field, [this](const auto& item) { return this->print(item); });
    }
  }

  const Graph& graph_;
  PrintOptions options_;
  std::vector<std::vector<ValueId>> order_;
  std::vector<std::string> names_;  // Values are numbered as they are printed.
  int value_count_ = 0;
  std::unordered_map<int32_t, size_t> node_labels_;
  std::vector<std::string> preamble_;  // Statements that the next primitive refers to.
  DimWalker dim_walker_;
  DimNames dim_names_;
  std::string indent_;
  std::string out_;
};

}  // namespace
}  // namespace onnxc::inline ir::text

std::string onnxc::ir::print_graph(const Graph& graph, PrintOptions options,
                                   std::vector<std::string>* names) {
  return text::Printer(graph, options).run(names);
}
