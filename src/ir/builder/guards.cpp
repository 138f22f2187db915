#include <algorithm>

#include "ir/builder/emit.h"
#include "ir/dim/node.h"

namespace onnxc::inline ir {
namespace {

// Writes the message of a guard with the given condition.
class MessageWriter {
 public:
  MessageWriter(const Graph& graph, Dim condition) : graph_(graph), condition_(condition) {}

  Message write(std::string_view format, const std::vector<MessagePart>& parts) {
    for (const MessagePart& part : parts) {
      const size_t hole = format.find("{}");
      if (hole == std::string_view::npos) break;
      append_text(format.substr(0, hole));
      std::visit([this](const auto& value) { append(value); }, part);
      format.remove_prefix(hole + 2);
    }
    append_text(format);
    explain_symbols();
    return std::move(message_);
  }

 private:
  // Whether the symbols of `dim` have their values by the time that those of the condition do.
  bool is_bound_in_time(Dim dim) const {
    if (dim.newest_symbol() <= condition_.newest_symbol()) return true;
    const std::optional<ValueId> binder = graph_.binder_of(dim.newest_symbol());
    if (!binder) return false;
    const Primitive& primitive = graph_.at(*binder);
    return primitive.op() == Op::Input || primitive.region != graph_.current_region() ||
           binder == graph_.binder_of(condition_.newest_symbol());
  }

  void append_text(std::string_view text) { message_.texts.back() += text; }
  void append(const std::string& text) { append_text(text); }

  void append(Dim dim) {
    dim = graph_.resolve(dim);
    if (dim.is_constant() || !is_bound_in_time(dim)) return append_text(to_string(dim));
    message_.values.push_back(dim);
    message_.texts.emplace_back();
  }

  void append(const Shape& shape) {
    append_text("[");
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (axis > 0) append_text(",");
      append(shape[axis]);
    }
    append_text("]");
  }

  void append(const Type& type) {
    if (!type.is_ranked_tensor()) return append_text(to_string(type));
    append_text(name_of(type.dtype));
    append(type.shape);
  }

  // "80 is dimension 2 of input 'keys'", for each symbol that is shown and has a part in the error.
  void explain_symbols() {
    std::vector<Dim> symbols;
    for (const Dim value : message_.values) {
      if (dims::is_symbol(value) && mentions(condition_, value) &&
          std::find(symbols.begin(), symbols.end(), value) == symbols.end())
        symbols.push_back(value);
    }
    for (const Dim symbol : symbols) {
      const std::string& meaning = dims::symbol_of(*symbol.node()).meaning;
      if (meaning.empty()) continue;
      append_text("\n");
      append(symbol);
      append_text(" is " + meaning);
    }
  }

  const Graph& graph_;
  Dim condition_;
  Message message_;
};

void guard(Graph& graph, const Condition& condition, Kind kind, std::string_view format,
           const std::vector<MessagePart>& parts) {
  if (condition.proved()) return;
  if (condition.disproved()) builder::fail(graph, kind, format, parts);
  graph.add(Guard{condition.expression, kind,
                  MessageWriter(graph, condition.expression).write(format, parts)},
            {}, {});
}

}  // namespace

Message builder::write_message(const Graph& graph, Dim condition, std::string_view format,
                               const std::vector<MessagePart>& parts) {
  return MessageWriter(graph, condition).write(format, parts);
}

void builder::fail(Graph& graph, Kind kind, std::string_view format,
                   const std::vector<MessagePart>& parts) {
  Message message = MessageWriter(graph, -1).write(format, parts);
  if (graph.current_region() == kRootRegion) throw Error(kind, to_string(message));
  graph.add(Guard{-1, kind, std::move(message)}, {}, {});
  throw RegionFails();
}

void require(Graph& graph, const Condition& condition, Kind kind, std::string_view format,
             const std::vector<MessagePart>& parts) {
  if (condition.proved()) return;
  if (Condition{graph.resolve(condition.expression)}.disproved())
    builder::fail(graph, kind, format, parts);
  // Each equality has a guard of its own. Types rely on it as soon as its symbols are bound, which
  // may be before those of the whole condition are.
  for (const auto& [left, right] : condition.equalities) {
    const Dim a = graph.resolve(left);
    const Dim b = graph.resolve(right);
    if (a == b) continue;
    guard(graph, equal(a, b), kind, format, parts);
    graph.merge(a, b);
  }
  guard(graph, {graph.resolve(condition.expression)}, kind, format, parts);
}

}  // namespace onnxc::inline ir
