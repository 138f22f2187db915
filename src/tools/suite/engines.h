// What a model is tried on: onnxc, or another engine.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "api/session/options.h"
#include "frontend/onnx/model_files.h"
#include "tools/suite/options.h"

namespace onnxc::tools::suite {

// Without the settings for inputs and dimensions that this model lacks.
api::Options compiler_options(const JobOptions& job, const onnx::Graph& graph);

std::optional<int> gpu_of(const JobOptions& job);  // The one that onnxc compiles for, if any.

// It refers to its arguments, and keeps its files in `folder`.
std::unique_ptr<Runner> make_runner(const JobOptions& options, const onnx::ModelFiles& source,
                                    const std::string& folder);

// Throws, before any model is tried, what every one would: for a missing engine, or a wrong option.
void check_engine(const JobOptions& options, const std::string& folder);
// Likewise for a GPU that cannot be used. Call it on a machine that is to run the models.
void check_card(const JobOptions& options);

}  // namespace onnxc::tools::suite
