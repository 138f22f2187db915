// The formula of Softmax, for its operators on floats and on codes.
#pragma once

#include "ir/formula.h"

namespace onnxc::frontend {

inline Value softmax_over(Value x, const Axes& axes) {
  const Value e = exp(x - reduce_max(x, axes));
  return e * (1 / reduce_sum(e, axes));
}

}  // namespace onnxc::frontend
