// Pieces of the operators on quantized tensors.
#pragma once

#include <cmath>

#include "ir/formula.h"

namespace onnxc {

// Whole floats as integers of up to 16 bits, the nearest that there are.
inline Value saturate_to(Value x, DType integer) {
  const double count = std::ldexp(1, bit_width(integer));
  const double least = is_signed_integer(integer) ? -count / 2 : 0;
  return cast(minimum(maximum(x, least), least + count - 1), integer);
}

}  // namespace onnxc
