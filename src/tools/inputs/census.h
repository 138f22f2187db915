// Counts what a value holds. NaN equals NaN in any comparison, so agreeing on it proves nothing.
#pragma once

#include <cstdint>

#include "base/tensor/runtime_value.h"

namespace onnxc::tools {

struct Census {
  int64_t elements = 0;
  int64_t nans = 0;
  int64_t infinities = 0;

  bool has_no_number() const { return nans > 0 && nans + infinities == elements; }
  bool is_mostly_nan() const { return has_no_number() || nans > elements / 2; }
};

Census census_of(const RuntimeValue& value);  // Of all the tensors in it.

}  // namespace onnxc::tools
