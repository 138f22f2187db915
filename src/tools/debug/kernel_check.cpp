#include "tools/debug/kernel_check.h"

#include <set>
#include <utility>

#include "api/session/session.h"
#include "tools/debug/evaluation.h"
#include "tools/debug/rounding.h"
#include "tools/debug/test_case.h"

namespace onnxc::tools::debug {
namespace {

using Tensors = std::map<ValueId, Tensor>;

// Computes a kernel's result again from what the kernel was given.
class Replay {
 public:
  Replay(const Graph& graph, const LeewayRule& rule, const Tensors& given, const Compute& compute,
         ValueId result)
      : graph_(graph), rule_(rule), given_(given), compute_(compute), primitives_({result}) {
    for (std::vector<ValueId> pending = {result}; !pending.empty();) {
      const ValueId id = pending.back();
      pending.pop_back();
      for (const ValueId operand : graph.at(id).operands)
        if (!given.contains(operand) && primitives_.insert(operand).second)
          pending.push_back(operand);
    }
  }

  Tensor run(Jitter& jitter) {
    Tensors made;
    std::set<ValueId> moved;
    for (const ValueId id : primitives_) {
      std::vector<Tensor> operands;
      for (const ValueId operand : graph_.at(id).operands) {
        operands.push_back(made.contains(operand) ? made.at(operand) : given_.at(operand));
        if (moved.contains(operand)) moved.insert(id);
      }
      auto [plain, is_new] = plain_.try_emplace(id);
      auto& [value, leeway] = plain->second;
      if (is_new) {
        value = compute_(graph_.at(id), operands);
        leeway = rule_.of_result(id, value, operands, compute_);
      }
      made[id] = jitter(moved.contains(id) ? compute_(graph_.at(id), operands) : value, leeway);
      if (jitter.moves() && !leeway.empty()) moved.insert(id);
    }
    return made.rbegin()->second;
  }

 private:
  const Graph& graph_;
  const LeewayRule& rule_;
  const Tensors& given_;
  const Compute& compute_;
  std::set<ValueId> primitives_;
  std::map<ValueId, std::pair<Tensor, Leeway>> plain_;  // From the first run, which has no jitter.
};

bool can_give(Replay replay, const RuntimeValue& result, double tolerance) {
  const auto sample = [&](Jitter& jitter) -> std::optional<std::vector<RuntimeValue>> {
    Outcome outcome = try_run([&] { return std::vector<RuntimeValue>{replay.run(jitter)}; });
    return outcome.failed() ? std::nullopt : std::optional(std::move(outcome.outputs));
  };
  return rounding_explains({&result, 1}, sample, tolerance);
}

}  // namespace

KernelCheck::KernelCheck(api::Compilation program)
    : graph_(std::move(program.graph)),
      places_(std::move(program.places)),
      program_(api::load_program(std::move(program.executable))) {}

std::vector<RuntimeValue> KernelCheck::run(const GivenInputs& inputs,
                                           const api::RunOptions& options) {
  const auto keep = [&](const plan::Step& step, double,
                        std::span<const runtime::StepResult> results) {
    for (const auto& [value, computed] : results)
      if (value != plan::kNone) results_[value].push_back({&step, computed});
  };
  runtime::ResultObserver observer(program_->plan(), places_, keep);
  outputs_ = api::Session(program_, options)
                 .run(in_plan_order(program_->plan(), inputs), nullptr, &observer);
  return outputs_;
}

std::optional<KernelFinding> KernelCheck::first_wrong_kernel(const GivenInputs& inputs,
                                                             double tolerance) {
  std::optional<KernelFinding> finding;
  const LeewayRule rule(*graph_, tolerance);
  Tensors given;
  const auto check = [&](ValueId id, RuntimeValue& value, const Compute& compute) {
    const Op op = graph_->at(id).op();
    const bool is_source = op == Op::Input || op == Op::Result;
    if (is_source && value.is_tensor()) given[id] = value.tensor();
    const auto results = results_.find(id);
    if (op == Op::Input || results == results_.end() || results->second.empty()) return;
    const auto [step, computed] = std::move(results->second.front());
    results->second.pop_front();
    const auto difference = mismatch(computed, value, beyond_rounding(tolerance));
    if (difference &&
        (is_source || !can_give({*graph_, rule, given, compute, id}, computed, tolerance))) {
      finding = blame(step->nodes, *difference);
      if (const auto* call = std::get_if<plan::CallKernel>(&step->action))
        finding->kernel = program_->plan().kernels[call->kernel].name;
      throw Error(Kind::Cancelled, "the rest need not be evaluated");
    }
    value = computed;
    given[id] = computed.tensor();
  };
  const Outcome expected = try_run([&] { return evaluate(*graph_, inputs, check); });
  if (finding || outputs_.empty()) return finding;
  throw_if_starved(expected);
  if (expected.failed()) {
    return KernelFinding{
        .nodes = {expected.node},
        .detail = "the program goes on where the evaluator has " + expected.message};
  }
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (const auto difference =
            mismatch(outputs_[i], expected.outputs[i], beyond_rounding(tolerance)))
      return blame(graph_->at(graph_->root().results[i]).origins, *difference);
  }
  return std::nullopt;
}

KernelFinding KernelCheck::blame(std::span<const plan::NodeId> nodes, std::string detail) const {
  KernelFinding finding = {.detail = std::move(detail)};
  for (const plan::NodeId node : nodes)
    finding.nodes.push_back(program_->plan().nodes[node].source);
  return finding;
}

}  // namespace onnxc::tools::debug
