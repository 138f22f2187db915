// Questions about a step that do not depend on what it does.
#pragma once

#include <span>

#include "program/plan.h"

namespace onnxc::plan {

// The node to blame for the step; one with no `op_type` if there is none.
inline SourceNode source_of(const Plan& plan, const Step& step) {
  return step.nodes.empty() ? SourceNode{} : plan.nodes[step.nodes.front()].source;
}

inline bool runs_regions(const Step& step) {
  return std::holds_alternative<Branch>(step.action) || std::holds_alternative<Repeat>(step.action);
}

// The held buffers that the step's action gives a value, with kNone for those that are unused.
inline std::span<const BufferId> results_of(const Step& step) {
  if (const auto* evaluate = std::get_if<Evaluate>(&step.action)) return evaluate->results;
  if (const auto* branch = std::get_if<Branch>(&step.action)) return branch->results;
  if (const auto* repeat = std::get_if<Repeat>(&step.action)) return repeat->results;
  return {};
}

}  // namespace onnxc::plan
