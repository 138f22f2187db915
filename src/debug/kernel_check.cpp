#include "debug/kernel_check.h"

#include <utility>

#include "debug/difference.h"
#include "debug/evaluation.h"
#include "fallback/fallback.h"
#include "runtime/observed_run.h"

namespace onnxc::debug {

KernelCheck::KernelCheck(OpenProgram program)
    : graph_(std::move(program.graph)),
      places_(std::move(program.places)),
      program_(Program::load(std::move(program.image), evaluator_fallback())) {}

std::vector<Datum> KernelCheck::run(const GivenInputs& inputs, int threads) {
  const auto keep = [&](const plan::Step& step, double, std::span<const StepResult> results) {
    for (const auto& [value, datum] : results)
      if (value != plan::kNone) results_[value].push_back({&step, datum});
  };
  outputs_ = run_observed(program_,
                          std::make_shared<ThreadPool>(threads > 0 ? threads : available_threads()),
                          in_plan_order(program_->plan(), inputs), places_, keep);
  return outputs_;
}

std::optional<KernelFinding> KernelCheck::first_wrong_kernel(const GivenInputs& inputs,
                                                             double tolerance) {
  std::optional<KernelFinding> finding;
  const auto check = [&](ValueId id, Datum& value) {
    const auto results = results_.find(id);
    if (results == results_.end() || results->second.empty()) return;
    const auto [step, datum] = std::move(results->second.front());
    results->second.pop_front();
    if (const Difference difference = compare(datum, value, tolerance)) {
      finding = blame(step->nodes, difference.text);
      if (const auto* call = std::get_if<plan::CallKernel>(&step->action))
        finding->kernel = program_->plan().kernels[call->kernel].name;
      throw Error(Kind::Cancelled, "the rest need not be evaluated");
    }
    value = datum;
  };
  const Outcome expected = attempt([&] { return evaluate(*graph_, inputs, check); });
  if (expected.failed()) return finding;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (const Difference difference = compare(outputs_[i], expected.outputs[i], tolerance))
      return blame(graph_->at(graph_->root().results[i]).origins, difference.text);
  }
  return std::nullopt;
}

KernelFinding KernelCheck::blame(std::span<const plan::NodeId> nodes, std::string detail) const {
  KernelFinding finding = {.detail = std::move(detail)};
  for (const plan::NodeId node : nodes)
    finding.nodes.push_back(program_->plan().nodes[node].source);
  return finding;
}

}  // namespace onnxc::debug
