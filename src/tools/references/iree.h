// Compiles and runs a model with IREE's command-line tools, for the CPU.
#pragma once

#include <string>
#include <vector>

#include "tools/inputs/inputs.h"
#include "tools/references/engine_error.h"

namespace onnxc::tools {

struct IreeOptions {
  std::string python;  // The tools are looked for beside it, and then in PATH.
  std::string device = "local-task";
  std::string backend = "llvm-cpu";
  std::string target_cpu = "host";
  std::vector<std::string> compile_flags;
  int threads = 0;
};

// Its functions throw EngineMissing and EngineError.
class Iree {
 public:
  // It keeps its files in `folder`, and refers to `model`.
  Iree(IreeOptions options, const onnx::Model& model, std::string folder);

  static void check_tools(const IreeOptions& options);

  void import(const std::string& model_path) const;
  void compile() const;
  std::vector<RuntimeValue> run(const GivenInputs& inputs) const;
  double milliseconds(const GivenInputs& inputs, double seconds) const;

 private:
  std::string call(const std::string& tool, std::vector<std::string> flags) const;
  std::vector<std::string> run_flags(const GivenInputs& inputs) const;

  IreeOptions options_;
  const onnx::Model& model_;
  std::string folder_;
};

}  // namespace onnxc::tools
