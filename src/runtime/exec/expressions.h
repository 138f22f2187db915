// The values of a plan's expressions. Each is computed when its newest symbol is bound, and not at
// all while the symbols keep their values, as they do when one shape comes again and again.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/support/checked.h"
#include "runtime/format/plan.h"

namespace onnxc::runtime {

// When each expression is computed. Shared between threads; the plan must outlive it.
class ExpressionSchedule {
 public:
  explicit ExpressionSchedule(const plan::Plan& plan);

  bool is_constant(plan::ExpressionId id) const { return newest_symbol_[id] == plan::kNone; }
  int32_t newest_symbol(plan::ExpressionId id) const { return newest_symbol_[id]; }

 private:
  friend class ExpressionValues;

  std::span<const plan::Expression> expressions_;
  std::vector<int32_t> newest_symbol_;
  std::vector<std::vector<plan::ExpressionId>> by_newest_symbol_;
};

class ExpressionValues {
 public:
  explicit ExpressionValues(const ExpressionSchedule& schedule);  // Computes the constant ones.

  // Throws Kind::LimitExceeded where an overflow has made the value meaningless.
  int64_t operator[](plan::ExpressionId id) const {
    const TrackedSize& size = values_[id];
    // The common case is spelt out so that it is inlined.
    return size == TrackedSize(size.saturated()) ? size.saturated() : size.value();
  }
  int64_t saturated(plan::ExpressionId id) const { return values_[id].saturated(); }
  Extents extents(std::span<const plan::ExpressionId> ids) const;

  void bind(int32_t symbol, int64_t value);

  // Never 0. What was derived from the values holds for as long as this stays the same.
  uint64_t version() const { return version_; }
  // Whether the expressions whose newest symbol is among `symbols` are as they were at `version`.
  bool unchanged_since(uint64_t version, std::span<const int32_t> symbols) const;

 private:
  struct Symbol {
    int64_t value = 0;
    uint64_t version = 0;  // When its expressions were last computed.
    uint64_t changed = 0;  // When one of them last came out differently.
  };

  void compute(plan::ExpressionId id);

  const ExpressionSchedule& schedule_;
  std::vector<Symbol> symbols_;
  std::vector<TrackedSize> values_;
  uint64_t version_ = 1;
};

}  // namespace onnxc::runtime
