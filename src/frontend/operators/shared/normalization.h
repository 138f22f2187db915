// The formulas of softmax, and the statistics by which the normalizations divide. Reduced axes
// stay, with size 1.
#pragma once

#include <optional>

#include "frontend/operators/shared/formulas.h"

namespace onnxc::frontend {

struct Moments {
  Value mean;
  Value centred;
  Value variance;
};

// Summed in f64, so that it is the nearest float to the true mean. A norm subtracts it and
// magnifies what is left: the rounding of an f32 sum would turn a constant row into noise of
// size 1.
inline Value accurate_mean(Value x, const Axes& axes) {
  return cast(mean_over(cast(x, DType::F64), axes), x.dtype());
}

// In two passes: the mean of squares less the squared mean loses all of a small variance.
inline Moments moments_of(Value x, const Axes& axes) {
  const Value mean = accurate_mean(x, axes);
  const Value centred = x - mean;
  return {mean, centred, mean_over(centred * centred, axes)};
}

inline Value inverse_root_mean_square(Value x, const Axes& axes, double epsilon) {
  return 1 / sqrt(mean_over(x * x, axes) + epsilon);
}

inline Value softmax_over(Value x, const Axes& axes) {
  const Value e = exp(x - reduce_max(x, axes));
  return e * (1 / reduce_sum(e, axes));
}

// The sum in a log-softmax is 1 and often only a little more. Written as it stands it loses that
// little, which is the whole of the largest result. These formulas keep it.
Value log_softmax_over(Value x, const Axes& axes);

// log(sum), if `sum` is spelled sum(exp(x - max(x))).
std::optional<Value> log_of_spelled_out_sum(Value sum);

}  // namespace onnxc::frontend
