// Has small test cases run on several threads.
#pragma once

#include "ir/dim.h"
#include "runtime/format/plan.h"

namespace onnxc {

// The runtime leaves a kernel with little work to one thread.
inline void share_every_kernel(plan::Plan& plan) {
  const auto much = static_cast<plan::ExpressionId>(plan.expressions.size());
  plan.expressions.push_back({.value = kMaxExtent});
  for (plan::Region& region : plan.regions)
    for (plan::Step& step : region.steps)
      if (auto* call = std::get_if<plan::CallKernel>(&step.action)) call->operations = much;
}

}  // namespace onnxc
