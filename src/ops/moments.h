// The statistics by which the normalizations divide. Reduced axes stay, with size 1.
#pragma once

#include "ops/formulas.h"

namespace onnxc {

struct Moments {
  Value mean;
  Value centred;
  Value variance;
};

// In two passes: the mean of squares less the squared mean loses all of a small variance.
inline Moments moments_of(Value x, const Axes& axes) {
  const Value mean = mean_over(x, axes);
  const Value centred = x - mean;
  return {mean, centred, mean_over(centred * centred, axes)};
}

inline Value inverse_root_mean_square(Value x, const Axes& axes, double epsilon) {
  return 1 / sqrt(mean_over(x * x, axes) + epsilon);
}

}  // namespace onnxc
