// The ways in which `bisect` runs a test case.
#pragma once

#include <exception>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "api/compile/pipeline.h"
#include "ir/evaluator/evaluate.h"
#include "tools/debug/test_case.h"

namespace onnxc::tools::debug {

// How a run ended.
struct Outcome {
  std::vector<RuntimeValue> outputs;
  std::exception_ptr failure;
  std::string message;   // One line.
  SourceNode node;       // Where it failed, if that is known.
  bool starved = false;  // It failed for lack of memory or the like, and not for a bug.

  bool failed() const { return failure != nullptr; }
};

// Keeps an Error or an InternalError as the outcome, unless an engine is missing or a write failed.
Outcome try_run(const std::function<std::vector<RuntimeValue>()>& run);

// For a run that a verdict rests on.
void throw_if_starved(const Outcome& outcome);

// The graph that -O0 runs. A GPU's target rounds elsewhere than a CPU's.
std::shared_ptr<const Graph> as_defined(const onnx::Model& model,
                                        const std::optional<Target>& target);

std::vector<RuntimeValue> run_program(api::Compilation program, const GivenInputs& inputs,
                                      const api::RunOptions& options);

std::vector<RuntimeValue> evaluate(const Graph& graph, const GivenInputs& inputs,
                                   const Intercept& intercept = {});

std::vector<RuntimeValue> run_in_onnx_runtime(const TestCase& test_case, const std::string& python);

}  // namespace onnxc::tools::debug
