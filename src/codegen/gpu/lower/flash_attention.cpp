// Describes an attention's three groups, and those that it absorbs, to its generator.
#include "opt/fusion/flash_attention.h"

#include <fmt/core.h>

#include <algorithm>

#include "codegen/gpu/generators/attention.h"
#include "codegen/gpu/lower/lowering.h"
#include "codegen/lower/softmax.h"

namespace onnxc::codegen::gpu {
namespace {

std::string why_not_on_tensor_cores(const Graph& graph, const Primitive& matmul) {
  using enum ComputeType;
  const DType dtype = graph.at(matmul.operands[0]).type.dtype;
  const ComputeType compute = compute_type(matmul.operation);
  const bool is_as_given = compute == Full || compute == AllowInt8;
  const bool fits = (dtype == DType::F32 && (is_as_given || compute == Tf32)) ||
                    (dtype == DType::F16 && (is_as_given || compute == F16)) ||
                    (dtype == DType::BF16 && (is_as_given || compute == Bf16));
  return fits ? "" : "it does not multiply f32, f16 or bf16";
}

// The operand of a matmul, over the batch of its result.
AttentionOperand describe_operand(const Lowering& context, const Primitive& matmul, int which,
                                  KernelCall& whole, Nodes& nodes) {
  const opt::FusedGraph& fused = context.storage.fused();
  const ValueId id = matmul.operands[which];
  Shape shape = matmul.type.shape;
  std::copy_n(context.graph.at(id).type.shape.end() - 2, 2, shape.end() - 2);
  KernelCall call(context, shape, opt::row_major(shape.size()));
  TermId term = 0;
  if (opt::is_absorbed(fused, id)) {
    term = add_terms(context, fused.group(id), call).at(id);
    add_nodes(context.graph, fused.group(id), nodes);
  } else {
    term = call.read(context.storage.view(id));
  }
  return {whole.adopt(call), term, compute_type(matmul.operation) == ComputeType::Tf32};
}

// Values that are widened from 16 bits stay so in their tile.
AttentionOperand describe_values(const Lowering& context, const Primitive& product,
                                 KernelCall& whole, Nodes& nodes) {
  AttentionOperand values = describe_operand(context, product, 1, whole, nodes);
  const Term& term = values.fusion.terms[values.term];
  if (values.dtype() != DType::F32 || values.is_rounded_to_tf32 ||
      term.kind != Term::Kind::Compute || !std::holds_alternative<Cast>(term.operation))
    return values;
  const DType source = values.fusion.terms[term.operands.front()].dtype;
  values.is_widened = source == DType::F16 || source == DType::BF16;
  if (values.is_widened) values.term = term.operands.front();
  return values;
}

}  // namespace

std::string why_not_flash_attention(const opt::FusedGraph& fused,
                                    const opt::FlashAttention& attention, const Gpu& /*gpu*/) {
  const Graph& graph = *fused.graph;
  const Primitive& scores = graph.at(*fused.groups[attention[0]].anchor);
  const ValueId product_id = *fused.groups[attention[2]].anchor;
  const Primitive& product = graph.at(product_id);
  for (const Primitive* matmul : {&scores, &product})
    if (std::string reason = why_not_on_tensor_cores(graph, *matmul); !reason.empty())
      return reason;
  for (const Dim width :
       {graph.at(scores.operands[0]).type.shape.back(), product.type.shape.back()})
    if (!width.is_constant() || width.constant() < 1 || width.constant() > kWidestHead)
      return fmt::format("its heads do not have a fixed width of 1 to {}", kWidestHead);
  const opt::FusionGroup& rows = fused.groups[attention[1]];
  if (fused.roles.users[rows.root()] != std::vector{product_id} ||
      product.operands[1] == rows.root())
    return "its weights are used elsewhere too";
  const auto softmax = find_softmax(graph, rows);
  const auto* reason = std::get_if<std::string>(&softmax);
  return reason != nullptr ? *reason : "";
}

void lower_attention(const Lowering& context, const opt::FlashAttention& attention) {
  const opt::FusedGraph& fused = context.storage.fused();
  const opt::FusionGroup middle = scores_to_weights(fused, attention);
  const Primitive& scores = context.graph.at(*middle.anchor);
  const Primitive& product = context.graph.at(*fused.groups[attention[2]].anchor);
  Nodes nodes;
  add_nodes(context.graph, middle, nodes);
  KernelCall call = describe_group(context, fused.groups[attention[2]], nodes);

  KernelCall weights(context, middle.shape, opt::row_major(middle.shape.size()), middle.reduced);
  const std::map<ValueId, TermId> terms = add_terms(context, middle, weights);
  const auto softmax = find_softmax(context.graph, fused.groups[attention[1]]);
  Attention op = {.queries = describe_operand(context, scores, 0, call, nodes),
                  .keys = describe_operand(context, scores, 1, call, nodes),
                  .values = describe_values(context, product, call, nodes),
                  .scores = call.adopt(weights),
                  .softmax = as_terms(std::get<Softmax<ValueId>>(softmax), terms),
                  .result = call.fusion()};

  const std::vector<AttentionTiling> tilings = choose_tilings(op, context.gpu);
  Dim room = 0;
  for (const AttentionTiling& tiling : tilings)
    room = max(room, choose(tiling.applies, tiling.partial_floats, 0));
  if (room != 0) op.partial_buffer = call.fill(context.plan.allocate(DType::F32, {room}, {0}));
  for (const AttentionTiling& tiling : tilings)
    call.add_alternative(generate_attention(op, tiling, context.gpu), tiling.applies, nodes);
}

}  // namespace onnxc::codegen::gpu
