// Checks each kernel of a program in the very program that a run uses.
//
// Making a value an output would change fusion and layout, so the kernels' results are read where
// they lie. The evaluator then computes each of them from what the earlier kernels really gave. So
// no kernel is blamed for an error that it inherits, and rounding does not add up. Nor is one
// blamed for what its own rounding can explain.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "api/compile/pipeline.h"
#include "runtime/exec/program.h"
#include "tools/inputs/inputs.h"

namespace onnxc::tools::debug {

struct KernelFinding {
  std::string kernel;  // Empty if an output went wrong after the last kernel that computed it.
  std::vector<SourceNode> nodes;
  std::string detail;
};

class KernelCheck {
 public:
  explicit KernelCheck(api::Compilation program);

  std::vector<RuntimeValue> run(const GivenInputs& inputs, const api::RunOptions& options);
  // Of that run, as far as it came.
  std::optional<KernelFinding> first_wrong_kernel(const GivenInputs& inputs, double tolerance);

 private:
  struct Result {
    const plan::Step* step;
    RuntimeValue computed;
  };

  KernelFinding blame(std::span<const plan::NodeId> nodes, std::string detail) const;

  std::shared_ptr<const Graph> graph_;
  std::vector<runtime::ValuePlace> places_;
  std::shared_ptr<const runtime::Program> program_;
  std::map<ValueId, std::deque<Result>> results_;  // One for each iteration of a loop.
  std::vector<RuntimeValue> outputs_;
};

}  // namespace onnxc::tools::debug
