// Dimensions: integer expressions over symbols, interned in one normal form.
//
// The form is a sum of products of atoms. An atom is a symbol, a floor division, or a minimum,
// maximum or broadcast of a flat set. What grows large is wrapped as one opaque atom, so no
// operation takes more than bounded time. Equal forms are one object: `==` compares handles, and
// two dimensions that are not `==` may still be equal at run time.
//
// Rewrites keep the value unless a sum or a product overflows. Where numbers beyond kMaxExtent take
// part, as a Slice's ends do, nothing is assumed but the ranges of the saturated results.
// Expressions may nest to any depth: walk them with `subexpressions`, not by recursion.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/support/checked.h"

namespace onnxc::inline ir {

struct DimNode;

// Both ends included. The ends of int64_t stand for "unbounded".
struct Range {
  int64_t min = std::numeric_limits<int64_t>::min();
  int64_t max = std::numeric_limits<int64_t>::max();
};

// No extent of a tensor is larger, so that a Slice to INT64_MAX is known to run to the end.
inline constexpr int64_t kMaxExtent = int64_t{1} << 48;

// The outermost operation of a dimension, for code that computes or prints one.
struct DimParts;

class Dim {
 public:
  Dim() = default;
  Dim(int64_t constant) : constant_(constant) {}  // NOLINT(google-explicit-constructor)
  explicit Dim(const DimNode& node) : node_(&node) {}

  bool is_constant() const { return node_ == nullptr; }
  int64_t constant() const;  // Throws InternalError unless it is one.
  Range range() const;
  int newest_symbol() const;  // The largest symbol number that it mentions; -1 for a constant.
  DimParts parts() const;
  const DimNode* node() const { return node_; }
  uint64_t hash() const;  // The same from run to run.

  friend bool operator==(Dim a, Dim b) = default;

 private:
  int64_t constant_ = 0;
  const DimNode* node_ = nullptr;
};

struct DimHash {
  size_t operator()(Dim dim) const { return dim.hash(); }
};

struct DimParts {
  enum class Op : uint8_t { Constant, Symbol, Add, Multiply, FloorDivide, Min, Max, Broadcast };
  Op op = Op::Constant;
  int64_t value = 0;          // The constant, or the symbol's number.
  std::vector<Dim> operands;  // Two for FloorDivide; one or more, to be folded, for the others.
};

using Shape = std::vector<Dim>;

// At run time sums and products saturate, and a division by zero gives zero.
Dim operator+(Dim a, Dim b);
Dim operator-(Dim a, Dim b);
Dim operator-(Dim a);
Dim operator*(Dim a, Dim b);
Dim operator/(Dim a, Dim b);  // Rounds down. Exact where `b` is a factor: 768*n*m / (64*n) = 12*m.
Dim operator%(Dim a, Dim b);  // a - b * (a / b)
Dim ceil_divide(Dim a, Dim b);
Dim min(Dim a, Dim b);
Dim max(Dim a, Dim b);
// `b` if `a` is 1, else `a`. A guard must see that they are compatible.
Dim broadcast(Dim a, Dim b);
Dim product(std::span<const Dim> dims);
Dim combine(DimParts::Op op, Dim a, Dim b);  // The function above that `op` names.

// The parts of `dim` that are not constants, each once and after its operands; `dim` is the last.
// With `enter`, only those that are reached through parts that it accepts.
std::vector<Dim> subexpressions(Dim dim, const std::function<bool(Dim)>& enter = {});
bool mentions(Dim dim, Dim part);
// Rebuilds `dim` in normal form, with each part for which `replacement` has a value replaced.
Dim substitute(Dim dim, const std::function<std::optional<Dim>(Dim)>& replacement);

std::string to_string(Dim dim);  // "2*length+1". Abridged where it would be very long.
// In full, so that it parses back, but for the parts that have an entry in `names`.
using DimNames = std::unordered_map<Dim, std::string, DimHash>;
std::string to_string(Dim dim, const DimNames& names);

// A claim about dimensions.
struct Condition {
  Dim expression;                               // The claim holds where this is not negative.
  std::vector<std::pair<Dim, Dim>> equalities;  // Those that follow from it.

  bool proved() const { return expression.range().min >= 0; }
  bool disproved() const { return expression.range().max < 0; }
};

Condition equal(Dim a, Dim b);
Condition at_least(Dim a, Dim b);  // a >= b
Condition at_most(Dim a, Dim b);
Condition divides(Dim divisor, Dim dim);
Condition operator&&(const Condition& a, const Condition& b);
Condition operator||(const Condition& a, const Condition& b);
Condition operator!(const Condition& a);
Dim choose(const Condition& condition, Dim if_true, Dim if_false);

struct Symbol {
  std::string name;     // Unique in its table, and an identifier.
  std::string meaning;  // For messages: "dimension 2 of input 'keys'". May be empty.
  Range range;
};

// Owns symbols and expressions. Symbols are numbered in the order in which a run binds them.
// Not safe for two threads to build in; `range`, `hash` and `evaluate` only read.
class DimTable {
 public:
  DimTable();
  DimTable(const DimTable&) = delete;
  DimTable& operator=(const DimTable&) = delete;
  ~DimTable();

  // The name is made an identifier, and unique, as needed.
  Dim new_symbol(std::string name, std::string meaning = {}, Range range = {0, kMaxExtent});
  Dim symbol_dim(int number) const;
  const Symbol& symbol(int number) const;
  int symbol_count() const;

  struct State;

 private:
  std::unique_ptr<State> state_;
};

// The value for the given values of the symbols, by number. Linear in the size of the expression.
int64_t evaluate(Dim dim, std::span<const int64_t> symbols);

// The symbols of one run. The parts of large expressions are remembered, so that a chain in which
// each dimension builds on the last takes linear time.
class DimValues {
 public:
  explicit DimValues(size_t symbol_count) : symbols_(symbol_count) {}

  void bind(int symbol, int64_t value);
  std::span<const int64_t> symbols() const { return symbols_; }

  // As `evaluate`, but throws Kind::LimitExceeded where an overflow has made the value meaningless.
  int64_t checked(Dim dim);

 private:
  std::vector<int64_t> symbols_;
  std::unordered_map<Dim, TrackedSize, DimHash> known_;
  int newest_known_ = -1;  // No entry of `known_` mentions a later symbol.
};

}  // namespace onnxc::inline ir
