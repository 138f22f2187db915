// Transposed convolution, in primitives. An infinity or a NaN, in the input or in the filters,
// reaches only the results that the formula gives it.
#pragma once

#include <vector>

#include "ir/builder.h"

namespace onnxc::frontend {

// Input position i and tap k meet at i * stride + k * dilation - before.
struct SpreadAxis {
  int64_t stride;
  int64_t dilation;
  Dim before;
  Dim size;  // Of the result.
};

// x[n, groups * c, spatial...], filters[groups * c, m, kernel...] and bias[groups * m], which may
// be absent, give [n, groups * m, sizes...].
Value transposed_convolution(Value x, Value filters, Value bias, int64_t groups,
                             const std::vector<SpreadAxis>& axes);

}  // namespace onnxc::frontend
