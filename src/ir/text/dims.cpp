#include "ir/text/dims.h"

#include <fmt/core.h>

#include <limits>

#include "ir/text/literals.h"
#include "ir/text/words.h"

namespace onnxc::inline ir::text {
namespace {

constexpr size_t kMaxInlineLength = 48;
constexpr int kMaxExpressionDepth = 200;
constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();

}  // namespace

std::string DimPrinter::print(Dim dim) {
  walker_.walk(dim, [&](Dim part, const DimParts& parts) {
    Text text = spell(parts);
    if (text.text.size() > kMaxInlineLength && parts.op != DimParts::Op::Symbol) {
      std::string name = fmt::format("${}", definition_count_++);
      definitions_.push_back(fmt::format("dim {} = {}", name, text.text));
      text = {std::move(name)};
    }
    texts_.emplace(part.node(), std::move(text));
  });
  return operand(dim, Precedence::Sum);
}

std::string DimPrinter::print(const Type& type) {
  std::string text;
  for (const Container container : type.containers) {
    text += fmt::format("{}<", word_of(container));
    if (container == Container::Map) text += fmt::format("{},", name_of(type.key));
  }
  const auto print_extent = [&](Dim dim) {
    return dim == kUnknownExtent && !type.is_tensor() ? "?" : print(dim);
  };
  text += name_of(type.dtype);
  text += type.ranked ? print_list(type.shape, print_extent) : type.bottom ? "[-]" : "[*]";
  return text.append(type.containers.size(), '>');
}

DimPrinter::Text DimPrinter::spell(const DimParts& parts) const {
  const Shape& operands = parts.operands;
  switch (parts.op) {
    case DimParts::Op::Constant:
      return {std::to_string(parts.value)};
    case DimParts::Op::Symbol:
      return {table_.symbol(static_cast<int>(parts.value)).name};
    case DimParts::Op::Add:
      return {sum(operands), Precedence::Sum};
    case DimParts::Op::Multiply:
      return {product(operands), Precedence::Product};
    case DimParts::Op::FloorDivide: {
      // In a sum a leading minus is read as a subtraction, and -(n/2) is not (-n)/2.
      std::string dividend = operand(operands[0], Precedence::Product);
      if (dividend.starts_with('-')) dividend = '(' + dividend + ')';
      return {dividend + '/' + operand(operands[1], Precedence::Atom), Precedence::Product};
    }
    case DimParts::Op::Min:
      return {call("min", operands)};
    case DimParts::Op::Max:
      return {call("max", operands)};
    case DimParts::Op::Broadcast:
      return {call("broadcast", operands)};
  }
  ONNXC_UNREACHABLE();
}

std::string DimPrinter::operand(Dim dim, Precedence at_least) const {
  if (dim.is_constant()) return std::to_string(dim.constant());
  const Text& text = texts_.at(dim.node());
  return text.precedence < at_least ? '(' + text.text + ')' : text.text;
}

std::string DimPrinter::sum(const Shape& terms) const {
  std::string text;
  for (const Dim term : terms) {
    const std::string next = operand(term, Precedence::Product);
    // A term that may saturate has no exact opposite to subtract.
    const bool subtracts = next.starts_with('-') && term.range().min > kLowest + 1;
    text += text.empty() || subtracts ? next : '+' + next;
  }
  return text;
}

std::string DimPrinter::product(const Shape& factors) const {
  std::string text;
  for (const Dim factor : factors) {
    if (text == "-1") {
      text = "-";
    } else if (!text.empty()) {
      text += '*';
    }
    text += operand(factor, Precedence::Atom);
  }
  return text;
}

std::string DimPrinter::call(std::string_view function, const Shape& arguments) const {
  const std::string list =
      print_list(arguments, [&](Dim dim) { return operand(dim, Precedence::Sum); });
  return fmt::format("{}({})", function, list.substr(1, list.size() - 2));
}

Dim DimParser::dim() {
  Dim result = product();
  while (true) {
    if (in_.accept("+")) {
      result = result + product();
    } else if (in_.accept("-")) {
      result = result - product();
    } else {
      return result;
    }
  }
}

Dim DimParser::product() {
  if (++depth_ > kMaxExpressionDepth) in_.fail("an expression is nested too deeply");
  Dim result = factor();
  while (true) {
    if (in_.accept("*")) {
      result = result * factor();
    } else if (in_.accept("/")) {
      result = result / factor();
    } else if (in_.accept("%")) {
      result = result % factor();
    } else {
      --depth_;
      return result;
    }
  }
}

Dim DimParser::factor() {
  if (in_.at_number()) return in_.integer();
  const Dim sign = in_.accept("-") ? -1 : 1;
  if (in_.accept("(")) {
    const Dim inner = dim();
    in_.expect(")");
    return sign * inner;
  }
  if (in_.accept("$")) {
    const auto found = definitions_.find(in_.integer());
    if (found == definitions_.end()) in_.fail("a shared expression is used before it is defined");
    return sign * found->second;
  }
  if (in_.peek_word().empty()) in_.fail_expecting("a dimension");
  return sign * named(in_.word());
}

Dim DimParser::named(std::string_view name) {
  if (in_.accept("(")) {
    if (name == "min") return call(DimParts::Op::Min);
    if (name == "max") return call(DimParts::Op::Max);
    if (name == "broadcast") return call(DimParts::Op::Broadcast);
    in_.fail(fmt::format("unknown function '{}'", name));
  }
  if (const auto found = symbols_.find(name); found != symbols_.end()) return found->second;
  if (!declaring_) in_.fail(fmt::format("unknown symbol '{}'", name));
  return declare(name);
}

Dim DimParser::call(DimParts::Op op) {
  Dim result = dim();
  while (in_.accept(",")) result = combine(op, result, dim());
  in_.expect(")");
  return result;
}

Dim DimParser::declare(std::string_view name, std::string meaning, Range range) {
  if (symbols_.contains(name)) in_.fail(fmt::format("symbol '{}' is declared twice", name));
  return symbols_[name] = table_.new_symbol(std::string(name), std::move(meaning), range);
}

Shape DimParser::shape() {
  return in_.list([&] { return dim(); });
}

Dim DimParser::extent(bool in_container) {
  if ((!in_container && !declaring_) || !in_.accept("?")) return dim();
  return in_container ? Dim(kUnknownExtent) : table_.new_symbol("d");
}

Type DimParser::type() {
  Type type;
  while (const auto container = enumerator_named<Container>(in_.peek_word())) {
    type.containers.push_back(*container);
    in_.word();
    in_.expect("<");
    if (container != Container::Map) continue;
    type.key = parse_dtype(in_);
    in_.expect(",");
  }
  type.dtype = parse_dtype(in_);
  type.bottom = !type.is_tensor() && in_.accept("[-]");
  type.ranked = !type.bottom && !in_.accept("[*]");
  if (type.ranked) type.shape = in_.list([&] { return extent(!type.is_tensor()); });
  for (size_t i = 0; i < type.containers.size(); ++i) in_.expect(">");
  return type;
}

Type DimParser::declaring_type() {
  declaring_ = true;
  Type result = type();
  declaring_ = false;
  return result;
}

int DimParser::symbol_number() {
  const std::string_view name = in_.word();
  const auto found = symbols_.find(name);
  return (found == symbols_.end() ? declare(name, {}, Range{}) : found->second).newest_symbol();
}

void DimParser::symbol_statement() {
  const std::string_view name = in_.word();
  Range range = {0, kMaxExtent};
  if (in_.peek() == '[') {
    const std::vector<int64_t> ends = in_.list([&] { return in_.integer(); });
    if (ends.size() != 2 || ends[0] > ends[1]) in_.fail("a range is [lowest,highest]");
    range = {ends[0], ends[1]};
  }
  declare(name, at_string(in_) ? parse_string(in_) : "", range);
}

void DimParser::dim_statement() {
  in_.expect("$");
  const int64_t label = in_.integer();
  in_.expect("=");
  const Dim value = dim();
  definitions_[label] = value;
}

}  // namespace onnxc::inline ir::text
