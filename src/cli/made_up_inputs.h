// Inputs for timing a model that was given none. They are the same each time.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ops/define.h"
#include "program/plan.h"

namespace onnxc::cli {

// A dimension that neither the port nor `sizes` fixes is 1 for a batch, 224 for the side of an
// image and otherwise 128. Floats lie in [0, 1). Integers are 0 or 1, so as to be valid indices,
// and masks are all ones. Throws Kind::BadInput for an unknown rank, or an unused name in `sizes`.
std::vector<std::optional<Datum>> make_up_inputs(std::span<const plan::Port> ports,
                                                 const DefineOptions& sizes);

}  // namespace onnxc::cli
