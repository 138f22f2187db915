// Adds the steps that run generated code.
#pragma once

#include <functional>

#include "cpu/lower/groups.h"
#include "cpu/lower/kernel_call.h"
#include "cpu/lower/storage.h"
#include "cpu/lower/winograd_choice.h"

namespace onnxc::cpu {

struct KernelContext {
  const Graph& graph;
  const Roles& roles;
  const Target& target;
  const WinogradChoices& winograd;
  PlanBuilder& plan;
  Storage& storage;
};

// A call with the group's terms and stores. Results that have no place yet get one.
KernelCall describe_group(const KernelContext& context, const Group& group, const Axes& order);
// Adds the nodes that the group comes from, unless they are there.
void add_nodes(const Graph& graph, const Group& group, PlanBuilder::Nodes& nodes);

void schedule_group(const KernelContext& context, const Group& group);
void schedule_standalone(const KernelContext& context, ValueId id);

// Adds the steps that prepare an anchor's operands, and calls its generator. `call` has its
// epilogue.
GeneratedKernel generate_anchor(const KernelContext& context, ValueId id, KernelCall& call);

}  // namespace onnxc::cpu
