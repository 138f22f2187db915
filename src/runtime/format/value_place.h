// Where a kernel leaves a value of the graph. Only the debugging tools ask, so no file stores this.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime/format/plan.h"

namespace onnxc::runtime::plan {

struct ValuePlace {
  int32_t value = 0;  // In the graph that was scheduled.
  RegionId region = 0;
  int32_t step = 0;  // The value is whole once this step of the region has run.
  Address address;
  DType dtype = DType::F32;
  std::vector<ExpressionId> shape;
  std::vector<ExpressionId> strides;  // In elements.
};

}  // namespace onnxc::runtime::plan
