// Describes fusion groups, copies, scatters and scans to their generators.
#include <algorithm>
#include <map>

#include "cpu/generators/map.h"
#include "cpu/generators/streamed_reduce.h"
#include "cpu/lower/anchors.h"
#include "ir/quantization.h"

namespace onnxc::cpu {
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

std::map<ValueId, TermId> add_terms(const Lowering& context, const opt::FusionGroup& group,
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

void lower_scatter(const Lowering& context, ValueId id, const Scatter& scatter) {
  const Primitive& primitive = context.graph.at(id);
  const View& updates = context.storage.view(primitive.operands[1]);
  KernelCall call(context, updates.shape, opt::row_major(updates.shape.size()));
  std::vector<TermId> indices;
  for (const ValueId operand : std::span(primitive.operands).subspan(2))
    indices.push_back(call.read(context.storage.view(operand)));
  const TermId update = call.read(updates);
  call.write(call.indexed_access(context.storage.view(id), primitive, scatter.follows, indices),
             update, scatter.combiner);
  call.add_step(generate_map(call.fusion(), context.target), primitive.origins);
}

}  // namespace

KernelCall describe_group(const Lowering& context, const opt::FusionGroup& group,
                          opt::PlanBuilder::Nodes& nodes) {
  KernelCall call(context, group.shape, group.loops, group.reduced);
  const std::map<ValueId, TermId> terms = add_terms(context, group, call);
  for (const ValueId output : group.outputs)
    call.write(context.storage.place_result(output), terms.at(output));

  const auto add_origins = [&](ValueId member) {
    for (const plan::NodeId node : context.graph.at(member).origins)
      if (std::ranges::find(nodes, node) == nodes.end()) nodes.push_back(node);
  };
  if (group.anchor) add_origins(*group.anchor);
  std::ranges::for_each(group.members, add_origins);
  return call;
}

void lower_group(const Lowering& context, const opt::FusionGroup& group) {
  opt::PlanBuilder::Nodes nodes;
  KernelCall call = describe_group(context, group, nodes);
  if (group.anchor) {
    call.add_step(generate_anchor(context, *group.anchor, call), nodes);
  } else if (group.reduced.empty()) {
    call.add_step(generate_map(call.fusion(), context.target), nodes);
  } else if (suits_streaming(call.fusion())) {
    const int partials = call.fill(
        context.plan.allocate(DType::F64, {partial_count(call.fusion(), context.target)}, {0}));
    for (const auto& kernel : generate_streamed_reduce(call.fusion(), partials, context.target))
      call.add_step(kernel, nodes);
  } else {
    call.add_step(generate_reduce(call.fusion(), context.target), nodes);
  }
}

void lower_opaque(const Lowering& context, ValueId id) {
  const Primitive& primitive = context.graph.at(id);
  if (const auto* scatter = std::get_if<Scatter>(&primitive.operation))
    return lower_scatter(context, id, *scatter);
  const auto* scan = std::get_if<Scan>(&primitive.operation);
  const auto* arg = std::get_if<ArgReduce>(&primitive.operation);
  ONNXC_CHECK(scan != nullptr || arg != nullptr);
  const View& operand = context.storage.view(primitive.operands[0]);
  KernelCall call(context, operand.shape, context.storage.fused().layouts.at(id).order,
                  {scan != nullptr ? scan->axis : arg->axis});
  call.read(operand);
  call.write(context.storage.view(id),
             call.add({.kind = Term::Kind::Anchor, .dtype = primitive.type.dtype}));
  call.add_step(scan != nullptr ? generate_scan(call.fusion(), *scan, context.target)
                                : generate_arg_reduce(call.fusion(), *arg, context.target),
                primitive.origins);
}

void lower_copy(const Lowering& context, const View& from, const View& to,
                const opt::PlanBuilder::Nodes& nodes) {
  KernelCall call(context, to.shape, dominant_order(to, context.plan.hints()));
  call.write(to, call.read(from));
  GeneratedKernel kernel = generate_map(call.fusion(), context.target);
  kernel.name = "copy";
  call.add_step(kernel, nodes);
}

}  // namespace onnxc::cpu
