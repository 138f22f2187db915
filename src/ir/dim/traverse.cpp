// Evaluates, rewrites and prints dimensions, however deep they are and however much they share.
#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/support/diagnostic.h"
#include "ir/dim.h"
#include "ir/dim/node.h"

namespace onnxc::inline ir {
namespace {

using Op = DimParts::Op;

constexpr int kSmallTree = 256;
constexpr size_t kLongestText = 160;

// The parts of `root`, operands first, without those that `enter` refuses and what is only in them.
template <class Enter>
std::vector<Dim> post_order(Dim root, const Enter& enter) {
  std::vector<Dim> order;
  std::unordered_set<const DimNode*> seen;
  std::vector<std::pair<Dim, size_t>> path;
  const auto reach = [&](Dim dim) {
    if (!dim.is_constant() && seen.insert(dim.node()).second && enter(dim))
      path.emplace_back(dim, 0);
  };
  reach(root);
  while (!path.empty()) {
    auto& [dim, next] = path.back();
    if (next < dim.node()->operands.size()) {
      reach(dim.node()->operands[next++]);
    } else {
      order.push_back(dim);
      path.pop_back();
    }
  }
  return order;
}

template <class ValueOf>
TrackedSize evaluate_node(const DimNode& node, std::span<const int64_t> symbols,
                          const ValueOf& value_of) {
  if (node.op == Op::Symbol) {
    ONNXC_CHECK(static_cast<size_t>(node.newest_symbol) < symbols.size());
    return TrackedSize(symbols[node.newest_symbol]);
  }
  TrackedSize value = value_of(node.operands[0]);
  for (size_t i = 1; i < node.operands.size(); ++i)
    value = dims::compute(node.op, value, value_of(node.operands[i]));
  return value;
}

using KnownValues = std::unordered_map<Dim, TrackedSize, DimHash>;

TrackedSize tracked_value(Dim dim, std::span<const int64_t> symbols, KnownValues& values) {
  if (dim.is_constant()) return TrackedSize(dim.constant());
  if (dim.node()->tree_size <= kSmallTree)  // The usual case, which allocates nothing.
    return evaluate_node(*dim.node(), symbols,
                         [&](Dim part) { return tracked_value(part, symbols, values); });
  const auto value_of = [&](Dim part) {
    return part.is_constant() ? TrackedSize(part.constant()) : values.at(part);
  };
  for (const Dim part : post_order(dim, [&](Dim inner) { return !values.contains(inner); }))
    values.emplace(part, evaluate_node(*part.node(), symbols, value_of));
  return value_of(dim);
}

// Each level writes something before it descends, so the length of the text bounds the depth.
class Printer {
 public:
  explicit Printer(const DimNames* names = nullptr) : names_(names) {}

  std::string text_of(Dim dim) {
    print(dim);
    return is_too_long() ? text_.substr(0, kLongestText) + "..." : text_;
  }

 private:
  bool is_too_long() const { return names_ == nullptr && text_.size() > kLongestText; }
  bool is_named(Dim dim) const { return names_ != nullptr && names_->contains(dim); }
  Op shown_op(Dim dim) const {
    return dim.is_constant() || is_named(dim) ? Op::Constant : dim.node()->op;
  }

  void print(Dim dim) {
    if (is_too_long()) return;
    if (shown_op(dim) == Op::Constant) {
      text_ += dim.is_constant() ? std::to_string(dim.constant()) : names_->at(dim);
      return;
    }
    const DimNode& node = *dim.node();
    switch (node.op) {
      case Op::Constant:
      case Op::Symbol:
        text_ += dims::symbol_of(node).name;
        return;
      case Op::Add:
        return print_sum(node);
      case Op::Multiply:
        return print_factors(node, "*");
      case Op::FloorDivide:
        return print_factors(node, "/");
      case Op::Min:
        return print_call("min", node);
      case Op::Max:
        return print_call("max", node);
      case Op::Broadcast:
        return print_call("broadcast", node);
    }
  }

  void print_bracketed(Dim dim, bool brackets) {
    if (brackets) text_ += '(';
    print(dim);
    if (brackets) text_ += ')';
  }

  void print_sum(const DimNode& node) {
    for (size_t i = 0; i < node.operands.size(); ++i) {
      const Dim term = node.operands[i];
      const size_t start = text_.size();
      print_bracketed(term, shown_op(term) == Op::Add);
      // A term that may saturate has no exact opposite for the parser to subtract.
      const bool saturates = names_ != nullptr && term.range().min <= Range().min + 1;
      if (i > 0 && (text_[start] != '-' || saturates)) text_.insert(start, "+");
    }
  }

  void print_factors(const DimNode& node, const char* sign) {
    const bool negated = node.op == Op::Multiply && node.operands[0] == -1;
    const size_t first = negated ? 1 : 0;
    if (negated) text_ += '-';
    for (size_t i = first; i < node.operands.size(); ++i) {
      if (i > first) text_ += sign;
      const Dim factor = node.operands[i];
      const Op op = shown_op(factor);
      // In a sum a leading minus is read as a subtraction, and -(3/n) is not (-3)/n.
      const bool has_minus =
          node.op == Op::FloorDivide && i == 0 && factor.is_constant() && factor.constant() < 0;
      print_bracketed(factor,
                      has_minus || op == Op::Add || op == Op::Multiply || op == Op::FloorDivide);
    }
  }

  void print_call(const char* name, const DimNode& node) {
    text_ += name;
    for (size_t i = 0; i < node.operands.size(); ++i) {
      text_ += i == 0 ? '(' : ',';
      print(node.operands[i]);
    }
    text_ += ')';
  }

  const DimNames* names_;
  std::string text_;
};

}  // namespace

std::vector<Dim> subexpressions(Dim dim, const std::function<bool(Dim)>& enter) {
  return post_order(dim, [&](Dim part) { return !enter || enter(part); });
}

bool mentions(Dim dim, Dim part) {
  if (dim == part) return true;
  if (!dims::comes_before(part, dim) || dim.newest_symbol() < part.newest_symbol()) return false;
  bool found = false;
  post_order(dim, [&](Dim inner) {
    found = found || inner == part;
    return !found && dims::comes_before(part, inner);
  });
  return found;
}

Dim substitute(Dim dim, const std::function<std::optional<Dim>(Dim)>& replacement) {
  std::unordered_map<Dim, Dim, DimHash> changed;
  const auto current = [&](Dim part) {
    const auto entry = changed.find(part);
    return entry == changed.end() ? part : entry->second;
  };
  const auto is_kept = [&](Dim part) {
    const std::optional<Dim> other = replacement(part);
    if (other) changed.emplace(part, *other);
    return !other;
  };
  for (const Dim part : post_order(dim, is_kept)) {
    const DimNode& node = *part.node();
    std::vector<Dim> operands = node.operands;
    for (Dim& operand : operands) operand = current(operand);
    if (operands == node.operands) continue;
    Dim rebuilt = operands[0];
    for (size_t i = 1; i < operands.size(); ++i) rebuilt = combine(node.op, rebuilt, operands[i]);
    changed.emplace(part, rebuilt.is_constant() ? rebuilt : replacement(rebuilt).value_or(rebuilt));
  }
  return current(dim);
}

int64_t evaluate(Dim dim, std::span<const int64_t> symbols) {
  KnownValues values;
  return tracked_value(dim, symbols, values).saturated();
}

void DimValues::bind(int symbol, int64_t value) {
  if (symbols_.at(symbol) == value) return;
  symbols_[symbol] = value;
  if (symbol > newest_known_) return;
  known_ = KnownValues();
  newest_known_ = -1;
}

int64_t DimValues::checked(Dim dim) {
  const size_t known_before = known_.size();
  const TrackedSize value = tracked_value(dim, symbols_, known_);
  if (known_.size() != known_before) newest_known_ = std::max(newest_known_, dim.newest_symbol());
  return value.value();
}

std::string to_string(Dim dim) { return Printer().text_of(dim); }
std::string to_string(Dim dim, const DimNames& names) { return Printer(&names).text_of(dim); }

}  // namespace onnxc::inline ir
