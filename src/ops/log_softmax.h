// The formula that LogSoftmax and the cross-entropy loss share.
#pragma once

#include "ir/formula.h"

namespace onnxc {

inline Value log_softmax_over(Value x, const Axes& axes) {
  const Value shifted = x - reduce_max(x, axes);
  // The largest element adds exactly 1 to the sum. Apart from it, a sum near 1 keeps its digits.
  const Value below = shifted < 0;
  const Value others = reduce_sum(select(below, exp(shifted), scalar_like(shifted, 0)), axes);
  const Value ties = reduce_sum(cast(~below, shifted.dtype()), axes) - 1;
  return shifted - unary(UnaryOp::Log1p, others + ties);
}

}  // namespace onnxc
