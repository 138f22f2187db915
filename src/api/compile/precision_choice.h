// From the option `precision` to the precision of each layer.
#pragma once

#include <span>
#include <vector>

#include "api/session/options.h"
#include "frontend/onnx/model_files.h"
#include "opt/precision/layers.h"

namespace onnxc::api {

// Reads the file that the options name, if any. Throws Kind::BadArgument if it is another model's.
Options with_precision_map(Options options, const onnx::ModelFiles& source);

// One for each layer, by the map or the preset. Warns if that can gain nothing.
std::vector<opt::LayerPrecision> choose_precisions(std::span<const opt::Layer> layers,
                                                   const CompileOptions& options);

// Those of its warnings that need no graph. Returns whether there was one.
bool warn_of_target(const CompileOptions& options);

// Throws Kind::BadArgument if `path` is the file of the options' map.
void refuse_to_overwrite_map(const CompileOptions& options, const std::string& path);

}  // namespace onnxc::api
