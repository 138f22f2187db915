// Questions about a step that do not depend on what it does.
#pragma once

#include <span>
#include <vector>

#include "runtime/format/plan.h"

namespace onnxc::runtime::plan {

// The node to blame for the step; one with no `op_type` if there is none.
inline SourceNode source_of(const Plan& plan, const Step& step) {
  return step.nodes.empty() ? SourceNode{} : plan.nodes[step.nodes.front()].source;
}

inline bool runs_regions(const Step& step) {
  return std::holds_alternative<Branch>(step.action) || std::holds_alternative<Loop>(step.action);
}

// The buffers that a kernel or a back end reaches by their addresses.
inline std::vector<BufferId> addressed_by(const Step& step) {
  std::vector<BufferId> buffers;
  if (const auto* call = std::get_if<CallKernel>(&step.action))
    for (const Address& address : call->buffers) buffers.push_back(address.buffer);
  if (const auto* offload = std::get_if<Offload>(&step.action))
    for (const Offload::Value& value : offload->values)
      if (value.in_memory) buffers.push_back(value.address.buffer);
  return buffers;
}

// The held buffers that the step's action gives a value, with kNone for those that are unused.
inline std::span<const BufferId> results_of(const Step& step) {
  if (const auto* evaluate = std::get_if<Evaluate>(&step.action)) return evaluate->results;
  if (const auto* branch = std::get_if<Branch>(&step.action)) return branch->results;
  if (const auto* repeat = std::get_if<Loop>(&step.action)) return repeat->results;
  return {};
}

}  // namespace onnxc::runtime::plan
