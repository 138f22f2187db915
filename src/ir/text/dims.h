// Parses dimensions and types.
#pragma once

#include <string>
#include <string_view>
#include <unordered_map>

#include "ir/text/scanner.h"
#include "ir/type.h"

namespace onnxc::inline ir::text {

class DimParser {
 public:
  DimParser(Scanner& in, DimTable& table) : in_(in), table_(table) {}

  Dim dim();
  Shape shape();
  Type type();
  // As `type`, but a new name, or in a tensor a `?`, declares a symbol.
  Type declaring_type();
  int symbol_number();  // Reads a name, and declares it if it is new.

  // These read what follows the statement's keyword.
  void symbol_statement();
  void dim_statement();

 private:
  Dim product();
  Dim factor();
  Dim call(DimParts::Op op);
  Dim named(std::string_view name);
  Dim extent(bool in_container);
  Dim declare(std::string_view name, std::string meaning = {}, Range range = {0, kMaxExtent});

  Scanner& in_;
  DimTable& table_;
  std::unordered_map<std::string_view, Dim> symbols_;
  std::unordered_map<int64_t, Dim> definitions_;
  bool declaring_ = false;
  int depth_ = 0;
};

}  // namespace onnxc::inline ir::text
