// Compiles and runs a model with IREE's command-line tools, for the CPU.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "frontend/onnx/model_files.h"
#include "tools/references/engine.h"

namespace onnxc::tools {

struct IreeOptions {
  std::string python;  // The tools are looked for beside it, and then in PATH.
  std::string device = "local-task";
  std::string backend = "llvm-cpu";
  std::string target_cpu = "host";
  std::vector<std::string> compile_flags;
  int threads = 0;
};

void check_iree_tools(const IreeOptions& options);  // Throws EngineMissing.

// It keeps its files in `folder`, and refers to `source`.
std::unique_ptr<Runner> make_iree_runner(IreeOptions options, const onnx::ModelFiles& source,
                                         std::string folder);

}  // namespace onnxc::tools
