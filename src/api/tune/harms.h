// Measures what rounding each group of layers alone does to the model's results.
//
// One program computes each layer twice, exactly and rounded, and an extra input picks among them:
//
//   y = matmul x w   ->   y = select switches[i] (rounded matmul x w) (matmul x w)
//
// So no layer needs a compile of its own. Harm is the relative squared error of long vectors near
// the outputs, which a few samples show far more steadily than they show a loss.
#pragma once

#include <functional>
#include <span>

#include "api/tune/groups.h"
#include "api/tune/workbench.h"

namespace onnxc::api::tuning {

// Sets the harm of every rung, and replaces the workbench's program. `smooth_outputs` are watched,
// or with none the results of the last layers. `progress` gets the share that is done.
void measure_harms(std::span<Group> groups, Workbench& workbench, std::span<const Sample> samples,
                   std::span<const size_t> smooth_outputs, double seconds_of_a_run,
                   const std::function<void(double)>& progress);

}  // namespace onnxc::api::tuning
