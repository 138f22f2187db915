// Takes one model through the stages. It runs in a process of its own.
#pragma once

#include <functional>
#include <string>

#include "tools/suite/entries.h"
#include "tools/suite/result.h"

namespace onnxc::tools::suite {

// `note` gets the result as it would stand if the process were to die in the stage that begins.
// Outputs go into `folder` if they differ from the gold ones, or with `keep_outputs`.
Result try_model(const Entry& entry, const JobOptions& options, const std::string& folder,
                 bool keep_outputs, const std::function<void(const Result&)>& note);

}  // namespace onnxc::tools::suite
