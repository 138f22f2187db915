// Running totals along an axis.
#include "frontend/operators/families.h"
#include "frontend/operators/shared/formulas.h"
#include "frontend/operators/shared/positions.h"
#include "ir/library/library.h"

namespace onnxc::frontend {
namespace {

// Moves the elements one place on, and drops the last.
Value delayed(Value x, int axis, double first) {
  const Shape after(x.rank(), 0);
  Shape before = after;
  before[axis] = 1;
  return slice(pad(x, scalar_like(x, first), before, after), axis, 0, x.dim(axis));
}

Value running_total(const Node& node, Combiner combiner, double identity) {
  const Value x = node.input(0, kNumbers);
  const int axis = axis_input(node, 1, x.rank());
  const auto directed = [&](Value value) {
    return node.flag("reverse") ? slice(value, axis, x.dim(axis) - 1, x.dim(axis), -1) : value;
  };
  Value terms = directed(widen(x));
  if (node.flag("exclusive")) terms = delayed(terms, axis, identity);
  return cast(directed(scan(combiner, terms, axis)), x.dtype());
}

Value cumulative_sum(Node& node) { return running_total(node, Combiner::Add, 0); }
Value cumulative_product(Node& node) { return running_total(node, Combiner::Multiply, 1); }

Value cumulative_log_sum_exp(Node& node) {
  const Value x = node.input(0, kFloats);
  const int axis = node.axis("axis", 0, x.rank());
  const int last = x.rank() - 1;
  const Value rows = move_axis(widen(x), axis, last);
  const Value totals = call_kernel(node.graph(), "running_log_sum_exp", {&rows, 1})[0];
  return cast(move_axis(totals, last, axis), x.dtype());
}

constexpr Operator kOperators[] = {
    {"CumProd", 26, 2, 2, cumulative_product},
    {"CumSum", 11, 2, 2, cumulative_sum},
    {"LogCumSumExp", 29, 1, 1, cumulative_log_sum_exp},
};

}  // namespace

std::span<const Operator> cumulative_operators() { return kOperators; }

}  // namespace onnxc::frontend
