// Runs a model in ONNX Runtime, in a child process of a Python that has it.
#pragma once

#include <string>
#include <vector>

#include "tools/references/engine.h"

namespace onnxc::tools {

inline constexpr const char* kDefaultPython = "python3";

// `given` if it is not empty, else $ONNXC_PYTHON, else the default.
std::string python_for_engines(const std::string& given = {});

struct OnnxRuntimeRequest {
  std::string python;  // As `python_for_engines` takes it.
  std::string model_path;
  std::string folder;               // For the files that pass between the processes.
  std::vector<GivenInputs> inputs;  // A run for each. With none, the model is only loaded.
  bool optimize = false;            // ONNX Runtime's own rewrites. A reference has none.
  bool through_provider = false;    // onnxc's.
  int threads = 0;
  double timing_seconds = 0;  // For more runs of the first inputs.
};

struct OnnxRuntimeAnswer {
  std::vector<std::vector<RuntimeValue>> outputs;  // For each run, in the model's order.
  double milliseconds = 0;                         // The median of the timed runs.
};

// Throws EngineMissing if the Python or its onnxruntime is not there, and EngineError if it fails.
OnnxRuntimeAnswer run_in_onnx_runtime(const OnnxRuntimeRequest& request);

}  // namespace onnxc::tools
