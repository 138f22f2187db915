// What `inspect` and `run --clipping` say of a model's precisions.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "api/compile/model.h"
#include "opt/precision/precision_map.h"
#include "tools/cli/values.h"

namespace onnxc::tools::cli {

// One for each layer. Empty unless the model's options ask for a precision.
std::vector<opt::LayerPrecision> precisions_of(const api::Model& model);

// A line for each precision and reason, with its layers.
std::string describe_precisions(std::span<const opt::LayerPrecision> precisions);

// Runs the model in float32, and lists the layers whose static ranges its values leave.
std::string describe_clipping(const api::Model& model, const GivenInputs& inputs);

}  // namespace onnxc::tools::cli
