// Inputs for a model that was given none. They are the same each time.
//
// A dimension that neither the model nor `sizes` fixes is 1 for a batch, 224 for the side of an
// image, 0 for a past, and otherwise 128. Floats lie in [0, 1), masks hide nothing, token types are
// 0 and positions count up. Indices into one of the model's tables range over its rows; other
// integers are 0 or 1.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "frontend/importer/import.h"
#include "tools/inputs/inputs.h"

namespace onnxc::tools {

// Both throw Kind::BadInput for an unknown rank, or an unused name in `sizes`.
GivenInputs make_up_inputs(const onnx::Model& model, const frontend::ImportOptions& sizes);
std::vector<std::optional<RuntimeValue>> make_up_inputs(std::span<const plan::Port> ports,
                                                        const frontend::ImportOptions& sizes);

}  // namespace onnxc::tools
