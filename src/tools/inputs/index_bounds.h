// Finds the inputs that are indices into a table of the model, as token ids are.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "frontend/onnx/model.h"

namespace onnxc::tools {

// For each such input, the rows of the shortest table.
std::map<std::string, int64_t> index_bounds(const onnx::Graph& graph);

}  // namespace onnxc::tools
