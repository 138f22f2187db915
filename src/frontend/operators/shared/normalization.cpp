#include "frontend/operators/shared/normalization.h"

namespace onnxc::frontend {
namespace {

// The reduction that `value` is, if it combines in this way.
const Reduce* as_reduction(Value value, Combiner combiner) {
  const auto* reduction = value.as<Reduce>();
  return reduction != nullptr && reduction->combiner == combiner ? reduction : nullptr;
}

bool is_shifted_by_max(Value shifted, const Axes& axes) {
  const auto* difference = shifted.as<Binary>();
  if (difference == nullptr || difference->op != BinaryOp::Subtract) return false;
  const Reduce* largest = as_reduction(shifted.operand(1), Combiner::Max);
  return largest != nullptr && largest->axes == axes &&
         shifted.operand(1).operand(0) == shifted.operand(0);
}

// log(sum(exp(shifted))), where the largest of `shifted` along the axes is 0.
Value log_sum_of_shifted(Value shifted, const Axes& axes) {
  const Value below = shifted < 0;
  const Value zero = scalar_like(shifted, 0);
  const Value others = reduce_sum(select(below, exp(shifted), zero), axes);
  const Value ties = reduce_sum(select(below, zero, exp(shifted)), axes) - 1;  // Or NaN.
  return unary(UnaryOp::Log1p, others + ties);
}

}  // namespace

Value log_softmax_over(Value x, const Axes& axes) {
  const Value shifted = x - reduce_max(x, axes);
  return shifted - log_sum_of_shifted(shifted, axes);
}

std::optional<Value> log_of_spelled_out_sum(Value sum) {
  // ReduceSum adds narrow floats as f32.
  const auto uncast = [narrow = bit_width(sum.dtype()) < 32](Value value) {
    return narrow && value.op() == Op::Cast ? value.operand(0) : value;
  };
  const Reduce* addition = as_reduction(uncast(sum), Combiner::Add);
  if (addition == nullptr) return std::nullopt;
  const Value terms = uncast(uncast(sum).operand(0));
  const auto* function = terms.as<Unary>();
  if (function == nullptr || function->op != UnaryOp::Exp || terms.dtype() != sum.dtype() ||
      !is_shifted_by_max(terms.operand(0), addition->axes))
    return std::nullopt;
  return cast(log_sum_of_shifted(widen(terms.operand(0)), addition->axes), sum.dtype());
}

}  // namespace onnxc::frontend
