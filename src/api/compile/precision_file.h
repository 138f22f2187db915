// A precision map as JSON: see docs/precision.md#the-file.
#pragma once

#include <string>

#include "frontend/onnx/model_files.h"
#include "opt/precision/precision_map.h"

namespace onnxc::api {

// Of the nodes' operators and connections, and of the weights. It stays the same in every release,
// and when the model is saved again, with other metadata or with external data.
std::string model_digest(const onnx::ModelFiles& source);

std::string print_precision_map(const opt::PrecisionMap& map);
void save_precision_map(const opt::PrecisionMap& map, const std::string& path);
// Throws Kind::FileUnreadable or Kind::BadArgument, with the path.
opt::PrecisionMap read_precision_map(const std::string& path);

}  // namespace onnxc::api
