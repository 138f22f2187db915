#include "ir/text/dims.h"

#include <fmt/core.h>

#include "ir/text/literals.h"

namespace onnxc::inline ir::text {
namespace {

constexpr int kMaxExpressionDepth = 200;

}  // namespace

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
  while (const auto container = in_.accept_keyword<Container>()) {
    type.containers.push_back(*container);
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
