// Dimensions and types as text, and back.
#pragma once

#include <string>
#include <string_view>
#include <unordered_map>

#include "ir/dim_walk.h"
#include "ir/text/scanner.h"
#include "ir/type.h"

namespace onnxc::inline ir::text {

// A long expression is defined once, in a `dim` statement, and then goes by its name. So the text
// is linear in the number of distinct expressions, however often they repeat within one another.
class DimPrinter {
 public:
  // The statements are appended to `definitions`.
  DimPrinter(const DimTable& table, std::vector<std::string>& definitions)
      : table_(table), definitions_(definitions) {}

  std::string print(Dim dim);
  std::string print(const Type& type);

 private:
  enum class Precedence : uint8_t { Sum, Product, Atom };
  struct Text {
    std::string text;
    Precedence precedence = Precedence::Atom;
  };

  Text spell(const DimParts& parts) const;
  std::string operand(Dim dim, Precedence at_least) const;
  std::string sum(const Shape& terms) const;
  std::string product(const Shape& factors) const;
  std::string call(std::string_view function, const Shape& arguments) const;

  const DimTable& table_;
  std::vector<std::string>& definitions_;
  DimWalker walker_;
  std::unordered_map<const DimNode*, Text> texts_;
  int definition_count_ = 0;
};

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
