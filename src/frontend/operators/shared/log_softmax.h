// The sum in a log-softmax is 1 and often only a little more. Written as it stands it loses that
// little, which is the whole of the largest result. These formulas keep it.
#pragma once

#include <optional>

#include "ir/graph.h"

namespace onnxc::frontend {

Value log_softmax_over(Value x, const Axes& axes);

// log(sum), if `sum` is spelled sum(exp(x - max(x))).
std::optional<Value> log_of_spelled_out_sum(Value sum);

}  // namespace onnxc::frontend
