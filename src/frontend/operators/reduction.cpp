// Reductions and running totals along axes.
#include <algorithm>
#include <limits>

#include "frontend/operators/families.h"
#include "frontend/operators/shared/formulas.h"
#include "frontend/operators/shared/normalization.h"
#include "ir/library/library.h"

namespace onnxc::frontend {
namespace {

using Formula = Value (*)(Value x, const Axes& axes);

Value sum(Value x, const Axes& axes) { return reduce_sum(widen(x), axes); }
Value product_of(Value x, const Axes& axes) { return reduce(Combiner::Multiply, widen(x), axes); }
Value l1_norm(Value x, const Axes& axes) { return reduce_sum(abs(widen(x)), axes); }
Value sum_of_squares(Value x, const Axes& axes) { return reduce_sum(widen(x) * widen(x), axes); }

// In float64, no square of a float32 overflows or vanishes.
Value l2_norm(Value x, const Axes& axes) { return sqrt(sum_of_squares(cast(x, DType::F64), axes)); }

Value log_sum(Value x, const Axes& axes) { return log(reduce_sum(to_real(x), axes)); }

// Exporters spell norms with it. The mean of narrow integers fits their type even if their sum does
// not.
Value mean(Value x, const Axes& axes) {
  if (is_float(x.dtype())) return accurate_mean(widen(x), axes);
  return mean_over(bit_width(x.dtype()) < 64 ? cast(x, DType::I64) : x, axes);
}

Value log_sum_exp(Value given, const Axes& axes) {
  const Value x = to_real(given);
  const Value largest = reduce_max(x, axes);
  const Value finite = abs(largest) < std::numeric_limits<double>::infinity();
  const Value shift = select(finite, largest, scalar_like(x, 0));
  return log(reduce_sum(exp(x - shift), axes)) + shift;
}

Axes reduced_axes(const Node& node, int rank, int64_t input_since) {
  const Integers given = node.axis_list("axes", 1, input_since).value_or(Integers());
  if (given.empty()) return node.flag("noop_with_empty_axes") ? Axes() : axis_range(0, rank);
  Axes axes;
  for (const int64_t axis : given) axes.push_back(checked_axis(axis, rank));
  std::sort(axes.begin(), axes.end());
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());  // As ONNX Runtime does.
  return axes;
}

// From opset `InputSince` on, the axes are an input.
template <Formula F, const TypeSet& Types = kNumbers, int64_t InputSince = 18>
Value reduction(Node& node) {
  const Value x = node.input(0, Types);
  const Axes axes = reduced_axes(node, x.rank(), InputSince);
  const Value result = cast(F(x, axes), x.dtype());
  return node.flag("keepdims", true) ? result : squeeze(result, axes);
}

template <Combiner Extreme>
Value position_of(Node& node) {
  const Value x = node.input(0, kNumbers);
  const int axis = node.axis("axis", 0, x.rank());
  const Value position = arg_reduce(Extreme, x, axis, node.flag("select_last_index"));
  return node.flag("keepdims", true) ? position : squeeze(position, {axis});
}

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
  const Value totals = call_library(node.graph(), "running_log_sum_exp", {&rows, 1})[0];
  return cast(move_axis(totals, last, axis), x.dtype());
}

}  // namespace

constexpr Family kReductionOperators = {
    {"ArgMax", 1, 1, 1, position_of<Combiner::Max>},
    {"ArgMin", 1, 1, 1, position_of<Combiner::Min>},
    {"CumProd", 26, 2, 2, cumulative_product},
    {"CumSum", 11, 2, 2, cumulative_sum},
    {"LogCumSumExp", 29, 1, 1, cumulative_log_sum_exp},
    {"ReduceL1", 1, 1, 2, reduction<l1_norm>},
    {"ReduceL2", 1, 1, 2, reduction<l2_norm>},
    {"ReduceLogSum", 1, 1, 2, reduction<log_sum>},
    {"ReduceLogSumExp", 1, 1, 2, reduction<log_sum_exp>},
    {"ReduceMax", 1, 1, 2, reduction<reduce_max, kNumbersAndBools>},
    {"ReduceMean", 1, 1, 2, reduction<mean>},
    {"ReduceMin", 1, 1, 2, reduction<reduce_min, kNumbersAndBools>},
    {"ReduceProd", 1, 1, 2, reduction<product_of>},
    {"ReduceSum", 1, 1, 2, reduction<sum, kNumbers, 13>},
    {"ReduceSumSquare", 1, 1, 2, reduction<sum_of_squares>},
};

}  // namespace onnxc::frontend
