// Finds the keys that causal masks, windows and lengths hide from a query.
#pragma once

#include <vector>

#include "codegen/fusion/point.h"

namespace onnxc::codegen::gpu {

// Outside this range the logits are minus infinity. Both are i64, from 0 to the number of keys.
struct KeyRange {
  loop::Expr begin;
  loop::Expr end;
};

class VisibleKeys {
 public:
  // The keys are the last axis of the fusion.
  VisibleKeys(const Fusion& scores, TermId logits);

  bool may_hide_some() const { return !bounds_.empty(); }
  KeyRange of_query(loop::Builder& b, Point& at_first_key) const;

 private:
  // A key is visible only if its position is below `limit + excess`, or else at least that.
  struct Bound {
    TermId position;
    TermId limit;
    int excess;
    bool is_upper;
  };

  void add_bounds(TermId condition, bool holds);

  const Fusion& scores_;
  std::vector<Bound> bounds_;
};

}  // namespace onnxc::codegen::gpu
