// Adds the steps that run generated code.
#pragma once

#include <functional>

#include "schedule/groups.h"
#include "schedule/kernel_call.h"
#include "schedule/storage.h"
#include "schedule/winograd_choice.h"

namespace onnxc {

struct KernelContext {
  const Graph& graph;
  const Roles& roles;
  const Target& target;
  const WinogradChoices& winograd;
  PlanBuilder& plan;
  Storage& storage;
};

void schedule_group(const KernelContext& context, const Group& group);
void schedule_standalone(const KernelContext& context, ValueId id);

// Adds the steps that prepare an anchor's operands, and calls its generator. `call` has its
// epilogue.
GeneratedKernel generate_anchor(const KernelContext& context, ValueId id, KernelCall& call);

}  // namespace onnxc
