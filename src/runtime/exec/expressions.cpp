#include "runtime/exec/expressions.h"

#include <algorithm>

namespace onnxc::runtime {

using Op = plan::Expression::Op;

ExpressionSchedule::ExpressionSchedule(const plan::Plan& plan)
    : expressions_(plan.expressions), by_newest_symbol_(plan.symbol_count) {
  for (plan::ExpressionId id = 0; id < std::ssize(expressions_); ++id) {
    const plan::Expression& expression = expressions_[id];
    int32_t newest = plan::kNone;
    if (expression.op == Op::Symbol) {
      newest = static_cast<int32_t>(expression.value);
    } else if (expression.op != Op::Constant) {
      newest = std::max(newest_symbol_[expression.left], newest_symbol_[expression.right]);
    }
    newest_symbol_.push_back(newest);
    if (newest != plan::kNone) by_newest_symbol_[newest].push_back(id);
  }
}

ExpressionValues::ExpressionValues(const ExpressionSchedule& schedule)
    : schedule_(schedule),
      symbols_(schedule.by_newest_symbol_.size()),
      values_(schedule.expressions_.size()) {
  for (plan::ExpressionId id = 0; id < std::ssize(values_); ++id)
    if (schedule.is_constant(id)) compute(id);
}

Extents ExpressionValues::extents(std::span<const plan::ExpressionId> ids) const {
  Extents extents(ids.size());
  for (size_t i = 0; i < ids.size(); ++i) extents[i] = values_[ids[i]].value();
  return extents;
}

void ExpressionValues::bind(int32_t symbol, int64_t value) {
  Symbol& bound = symbols_[symbol];
  if (bound.value == value && bound.version == version_) return;
  bool changed = false;
  bound.value = value;
  for (const plan::ExpressionId id : schedule_.by_newest_symbol_[symbol]) {
    const TrackedSize before = values_[id];
    compute(id);
    changed = changed || values_[id] != before;
  }
  if (changed) bound.changed = ++version_;
  bound.version = version_;
}

bool ExpressionValues::unchanged_since(uint64_t version, std::span<const int32_t> symbols) const {
  if (version == version_) return true;
  const auto unchanged = [&](int32_t symbol) { return symbols_[symbol].changed <= version; };
  return version != 0 && std::all_of(symbols.begin(), symbols.end(), unchanged);
}

void ExpressionValues::compute(plan::ExpressionId id) {
  const plan::Expression& expression = schedule_.expressions_[id];
  const auto left = [&] { return values_[expression.left]; };
  const auto right = [&] { return values_[expression.right]; };
  values_[id] = [&] {
    switch (expression.op) {
      case Op::Constant:
        return TrackedSize(expression.value);
      case Op::Symbol:
        return TrackedSize(symbols_[expression.value].value);
      case Op::Add:
        return left() + right();
      case Op::Multiply:
        return left() * right();
      case Op::FloorDivide:
        return left() / right();
      case Op::Min:
        return min(left(), right());
      case Op::Max:
        return max(left(), right());
      case Op::Broadcast:
        return broadcast(left(), right());
    }
    ONNXC_UNREACHABLE();
  }();
}

}  // namespace onnxc::runtime
