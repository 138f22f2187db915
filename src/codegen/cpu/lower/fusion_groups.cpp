// Chooses the generators for fusion groups, copies, scatters and scans.
#include "codegen/cpu/generators/map.h"
#include "codegen/cpu/generators/streamed_reduce.h"
#include "codegen/cpu/lower/anchors.h"
#include "codegen/cpu/lower/methods.h"

namespace onnxc::codegen::cpu {

void lower_group(const Lowering& context, const opt::FusionGroup& group) {
  if (group.anchor && rounds_its_operands(context.graph, context.graph.at(*group.anchor)))
    return lower_rounding_matmul(context, group);
  opt::PlanBuilder::Nodes nodes;
  KernelCall call = describe_group(context, group, nodes);
  choose_methods(context, group, call);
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
  if (primitive.op() == Op::Scatter) {
    KernelCall call = describe_scatter(context, id);
    return call.add_step(generate_map(call.fusion(), context.target), primitive.origins);
  }
  const auto* scan = std::get_if<Scan>(&primitive.operation);
  const auto* arg = std::get_if<ArgReduce>(&primitive.operation);
  KernelCall call = describe_lines(context, id);
  call.add_step(scan != nullptr ? generate_scan(call.fusion(), *scan, context.target)
                                : generate_arg_reduce(call.fusion(), *arg, context.target),
                primitive.origins);
}

void lower_copy(const Lowering& context, const View& from, const View& to,
                const opt::PlanBuilder::Nodes& nodes) {
  KernelCall call = describe_copy(context, from, to);
  GeneratedKernel kernel = generate_map(call.fusion(), context.target);
  kernel.name = "copy";
  call.add_step(kernel, nodes);
}

}  // namespace onnxc::codegen::cpu
