#include "codegen/lower/describe.h"

#include <algorithm>
#include <map>

#include "ir/quantization.h"
#include "opt/layout/preferred_order.h"

namespace onnxc::codegen {
namespace {

// A term as `expand_quantization` takes it.
struct TypedTerm {
  TermId id;
  DType type;
  DType dtype() const { return type; }
  static int rank() { return 0; }
};

TermId add_dequantize(const Primitive& primitive, const std::vector<TermId>& ids,
                      KernelCall& call) {
  std::vector<TypedTerm> operands;
  for (const TermId id : ids) operands.push_back({id, call.fusion().terms[id].dtype});
  const auto compute = [&](const Operation& step, const std::vector<TypedTerm>& from, DType dtype) {
    Term term = {.kind = Term::Kind::Compute, .dtype = dtype, .operation = step};
    for (const TypedTerm& operand : from) term.operands.push_back(operand.id);
    return TypedTerm{call.add(std::move(term)), dtype};
  };
  return expand_quantization<TypedTerm>(primitive, operands, compute).id;
}

}  // namespace

std::map<ValueId, TermId> add_terms(const KernelLowering& context, const opt::FusionGroup& group,
                                    KernelCall& call) {
  std::map<ValueId, TermId> terms;
  const auto terms_of = [&](std::span<const ValueId> operands) {
    std::vector<TermId> result;
    for (const ValueId operand : operands) {
      if (!terms.contains(operand)) terms[operand] = call.read(context.storage.view(operand));
      result.push_back(terms[operand]);
    }
    return result;
  };
  for (const ValueId member : group.members) {
    const Primitive& primitive = context.graph.at(member);
    Term term = {.kind = Term::Kind::Anchor, .dtype = primitive.type.dtype};
    if (const auto* gather = std::get_if<Gather>(&primitive.operation)) {
      term.kind = Term::Kind::Load;
      term.operands = terms_of(std::span(primitive.operands).subspan(1));
      term.access = call.indexed_access(context.storage.in_memory(primitive.operands[0]), primitive,
                                        gather->follows, term.operands);
    } else if (primitive.op() == Op::Dequantize) {  // Of constants that were not worth storing.
      terms[member] = add_dequantize(primitive, terms_of(primitive.operands), call);
      continue;
    } else if (member != group.anchor) {
      term.kind = primitive.op() == Op::Reduce ? Term::Kind::Reduction : Term::Kind::Compute;
      term.operation = primitive.operation;
      term.operands = terms_of(primitive.operands);
    }
    terms[member] = call.add(std::move(term));
  }
  return terms;
}

void add_nodes(const Graph& graph, const opt::FusionGroup& group, opt::PlanBuilder::Nodes& nodes) {
  const auto add_origins = [&](ValueId member) {
    for (const plan::NodeId node : graph.at(member).origins)
      if (std::ranges::find(nodes, node) == nodes.end()) nodes.push_back(node);
  };
  if (group.anchor) add_origins(*group.anchor);
  std::ranges::for_each(group.members, add_origins);
}

KernelCall describe_group(const KernelLowering& context, const opt::FusionGroup& group,
                          opt::PlanBuilder::Nodes& nodes) {
  KernelCall call(context, group.shape, group.loops, group.reduced);
  const std::map<ValueId, TermId> terms = add_terms(context, group, call);
  for (const ValueId output : group.outputs)
    call.write(context.storage.place_result(output), terms.at(output));
  add_nodes(context.graph, group, nodes);
  return call;
}

KernelCall describe_scatter(const KernelLowering& context, ValueId id) {
  const Primitive& primitive = context.graph.at(id);
  const auto& scatter = std::get<Scatter>(primitive.operation);
  const View& updates = context.storage.view(primitive.operands[1]);
  KernelCall call(context, updates.shape, opt::row_major(updates.shape.size()));
  std::vector<TermId> indices;
  for (const ValueId operand : std::span(primitive.operands).subspan(2))
    indices.push_back(call.read(context.storage.view(operand)));
  const TermId update = call.read(updates);
  call.write(call.indexed_access(context.storage.view(id), primitive, scatter.follows, indices),
             update, scatter.combiner);
  return call;
}

KernelCall describe_lines(const KernelLowering& context, ValueId id) {
  const Primitive& primitive = context.graph.at(id);
  const auto* scan = std::get_if<Scan>(&primitive.operation);
  const View& operand = context.storage.view(primitive.operands[0]);
  KernelCall call(context, operand.shape, context.storage.fused().layouts.at(id).order,
                  {scan != nullptr ? scan->axis : std::get<ArgReduce>(primitive.operation).axis});
  call.read(operand);
  call.write(context.storage.view(id),
             call.add({.kind = Term::Kind::Anchor, .dtype = primitive.type.dtype}));
  return call;
}

KernelCall describe_copy(const KernelLowering& context, const View& from, const View& to) {
  KernelCall call(context, to.shape, dominant_order(to, context.plan.hints()));
  call.write(to, call.read(from));
  return call;
}

}  // namespace onnxc::codegen
