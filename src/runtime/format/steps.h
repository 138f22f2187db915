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

inline std::vector<RegionId> regions_of(const Step& step) {
  if (const auto* branch = std::get_if<Branch>(&step.action))
    return {branch->then_region, branch->else_region};
  if (const auto* loop = std::get_if<Loop>(&step.action)) return {loop->body};
  return {};
}

inline bool runs_regions(const Step& step) { return !regions_of(step).empty(); }

// The buffers that the step reaches by their addresses.
inline std::vector<BufferId> addressed_by(const Step& step) {
  std::vector<BufferId> buffers;
  if (const auto* call = std::get_if<CallKernel>(&step.action))
    for (const Address& address : call->buffers) buffers.push_back(address.buffer);
  if (const auto* write = std::get_if<WriteDims>(&step.action)) buffers.push_back(write->buffer);
  if (const auto* offload = std::get_if<Offload>(&step.action))
    for (const Offload::Value& value : offload->values)
      if (value.in_memory) buffers.push_back(value.address.buffer);
  return buffers;
}

// The buffers that the step takes whole, which no arena can hold.
inline std::vector<BufferId> operands_of(const Step& step) {
  if (const auto* bind = std::get_if<BindSymbol>(&step.action)) return {bind->buffer};
  if (const auto* transfer = std::get_if<Transfer>(&step.action)) return {transfer->from};
  if (const auto* branch = std::get_if<Branch>(&step.action)) return {branch->condition.buffer};
  std::vector<BufferId> buffers;
  std::span<const Operand> operands;
  if (const auto* call = std::get_if<CallLibrary>(&step.action)) operands = call->operands;
  if (const auto* evaluate = std::get_if<Evaluate>(&step.action)) operands = evaluate->operands;
  if (const auto* loop = std::get_if<Loop>(&step.action)) {
    buffers = {loop->max_iterations.buffer, loop->condition.buffer};
    operands = loop->carried;
  }
  for (const Operand& operand : operands) buffers.push_back(operand.buffer);
  return buffers;
}

// The heap buffers that the step's action gives a value, with kNone for those that are unused.
inline std::span<const BufferId> results_of(const Step& step) {
  if (const auto* call = std::get_if<CallLibrary>(&step.action)) return call->results;
  if (const auto* evaluate = std::get_if<Evaluate>(&step.action)) return evaluate->results;
  if (const auto* branch = std::get_if<Branch>(&step.action)) return branch->results;
  if (const auto* loop = std::get_if<Loop>(&step.action)) return loop->results;
  if (const auto* transfer = std::get_if<Transfer>(&step.action)) return {&transfer->to, 1};
  return {};
}

}  // namespace onnxc::runtime::plan
