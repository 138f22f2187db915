// Reductions along axes.
#include <algorithm>
#include <limits>

#include "frontend/operators/families.h"
#include "frontend/operators/shared/formulas.h"
#include "frontend/operators/shared/moments.h"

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

constexpr Operator kOperators[] = {
    {"ArgMax", 1, 1, 1, position_of<Combiner::Max>},
    {"ArgMin", 1, 1, 1, position_of<Combiner::Min>},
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

}  // namespace

std::span<const Operator> reduction_operators() { return kOperators; }

}  // namespace onnxc::frontend
