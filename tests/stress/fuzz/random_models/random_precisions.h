// A precision map by chance, with calibrations that no samples would give.
#pragma once

#include <cstdint>

#include "api/session/options.h"
#include "opt/precision/precision_map.h"

namespace onnxc::fuzz {

// Most layers get the seed's own precision. A layer's choice follows from its name and the seed,
// so a part of the model keeps it.
opt::PrecisionMap random_precisions(const onnx::Model& model, const api::CompileOptions& options,
                                    uint32_t seed);

}  // namespace onnxc::fuzz
