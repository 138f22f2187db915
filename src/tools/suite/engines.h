// What a model is tried on: onnxc, or another engine.
#pragma once

#include <memory>
#include <string>

#include "api/session/options.h"
#include "frontend/onnx/model_files.h"
#include "tools/suite/options.h"

namespace onnxc::tools::suite {

// Without the settings for inputs and dimensions that this model lacks.
api::Options compiler_options(const JobOptions& job, const onnx::Graph& graph);

// It refers to its arguments, and keeps its files in `folder`.
std::unique_ptr<Runner> make_runner(const JobOptions& options, const onnx::ModelFiles& source,
                                    const std::string& folder);

// Throws, before any model is tried, what every one would: for a missing engine, or a wrong option.
void check_engine(const JobOptions& options, const std::string& folder);

}  // namespace onnxc::tools::suite
