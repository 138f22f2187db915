// Chooses how a flash attention runs: as one kernel that packs its keys and values, or as a row
// pipeline of its three groups' own kernels, which reads them where they lie for a few queries and
// takes any work along the rows at the speed of a reduction.
#include <algorithm>
#include <map>
#include <optional>

#include "codegen/cpu/generators/attention.h"
#include "codegen/cpu/generators/map.h"
#include "codegen/cpu/generators/row_pipeline.h"
#include "codegen/cpu/lower/anchors.h"
#include "codegen/lower/softmax.h"
#include "runtime/format/kernel_abi.h"

namespace onnxc::codegen::cpu {
namespace {

constexpr int64_t kFewestTasks = 4;    // Threads share fewer better in separate kernels.
constexpr int64_t kFewestQueries = 4;  // Fewer would leave most of a tile idle.
constexpr int64_t kSize = sizeof(float);
constexpr const char* kTooFewHeads = "it has too few heads to share among threads";

// ---- A row pipeline

RowSlices slices_of(const Shape& scores) { return slice_rows({scores.begin(), scores.end() - 1}); }

bool has_enough_tasks(RowSlices slices) {
  slices.extents.back() = slices.count;
  std::erase_if(slices.extents, [](Dim extent) { return !extent.is_constant(); });
  return product(slices.extents).constant() >= kFewestTasks;
}

// What the value is a view of.
ValueId base_of(const opt::FusedGraph& fused, ValueId id) {
  const auto passes_on = [&](const Primitive& primitive) {
    return primitive.op() == Op::ValueAsDim ||
           (fused.roles.role[id] == opt::Role::View && !primitive.operands.empty());
  };
  while (passes_on(fused.graph->at(id))) id = fused.graph->at(id).operands[0];
  return id;
}

// Whether it is computed from the positions of its elements, and has no memory.
bool is_position(const opt::FusedGraph& fused, ValueId id) {
  const Primitive& base = fused.graph->at(base_of(fused, id));
  const auto* dims = std::get_if<DimsAsValue>(&base.operation);
  return base.op() == Op::Iota || (dims != nullptr && dims->elements.size() == 1);
}

std::string why_not_a_stage(const opt::FusedGraph& fused, const opt::FusionGroup& group,
                            bool last) {
  const Graph& graph = *fused.graph;
  if (!last && graph.at(group.root()).type.dtype != DType::F32) return "its scores are not f32";
  if (group.anchor) {
    const ValueId right = graph.at(*group.anchor).operands[1];
    if (graph.at(right).type.dtype != DType::F32) return "its keys or values are not f32";
    // They would be packed, and a slice cannot tell which panels are its own.
    if (fused.roles.is_ready(base_of(fused, right))) return "its keys or values are constant";
  }
  // A slice cannot tell where it lies, nor report a bad index.
  for (const ValueId member : group.members) {
    if (graph.at(member).op() == Op::Gather) return "a gather is fused with it";
    for (const ValueId operand : graph.at(member).operands)
      if (is_position(fused, operand)) return "it computes with positions or sizes";
  }
  return {};
}

std::string why_not_a_pipeline(const opt::FusedGraph& fused, const opt::FlashAttention& attention) {
  for (const int group : attention) {
    std::string reason = why_not_a_stage(fused, fused.groups[group], group == attention.back());
    if (!reason.empty()) return reason;
  }
  return has_enough_tasks(slices_of(fused.groups[attention[0]].shape)) ? "" : kTooFewHeads;
}

struct Candidate {
  KernelCall call;
  GeneratedKernel kernel;
  opt::PlanBuilder::Nodes nodes;
};

Candidate as_pipeline(const Lowering& context, const opt::FlashAttention& attention) {
  const std::vector<opt::FusionGroup>& groups = context.storage.fused().groups;
  const Shape& shape = groups[attention[0]].shape;
  const RowSlices slices = slices_of(shape);
  // An odd number of cache lines keeps the rows of a tile in different sets.
  constexpr int64_t kLine = runtime::kBufferAlignment / kSize;
  const Dim row_stride = ((shape.back() / (2 * kLine)) * 2 + 3) * kLine;
  View scores = {.id = KernelCall::kHandedOn, .shape = shape, .strides = Shape(shape.size())};
  scores.strides[shape.size() - 2] = row_stride;
  scores.strides.back() = 1;
  // The second stage overwrites each score with what becomes of it.
  for (const int group : {attention[0], attention[1]})
    context.storage.place(groups[group].root(), part_of(scores, Shape(shape.size()), shape));

  KernelCall pipeline(context, shape, opt::row_major(shape.size()));
  std::vector<RowStage> stages;
  opt::PlanBuilder::Nodes nodes;
  for (const int index : attention) {
    const opt::FusionGroup& group = groups[index];
    KernelCall call = describe_group(context, group, nodes);
    call.take_rows(slices.rows);
    GeneratedKernel kernel = group.anchor ? generate_anchor(context, *group.anchor, call)
                                          : generate_reduce(call.fusion(), context.target);
    stages.push_back({std::move(kernel), pipeline.adopt_buffers(call)});
  }
  return {pipeline,
          generate_row_pipeline("attention", slices, stages, slices.rows * row_stride * kSize),
          nodes};
}

// ---- One kernel

const Primitive& matmul_of(const opt::FusedGraph& fused, int group) {
  return fused.graph->at(*fused.groups[group].anchor);
}

bool rounds(const opt::FusedGraph& fused, const opt::FlashAttention& attention) {
  return rounds_its_operands(*fused.graph, matmul_of(fused, attention[0])) ||
         rounds_its_operands(*fused.graph, matmul_of(fused, attention[2]));
}

std::optional<Softmax<ValueId>> softmax_of(const opt::FusedGraph& fused,
                                           const opt::FlashAttention& attention) {
  return find_leading_softmax(*fused.graph, fused.groups[attention[1]],
                              fused.groups[attention[0]].root());
}

std::string why_not_one_kernel(const opt::FusedGraph& fused, const opt::FlashAttention& attention) {
  const Graph& graph = *fused.graph;
  for (const int group : {attention[0], attention[2]}) {
    const DType right = graph.at(matmul_of(fused, group).operands[1]).type.dtype;
    if (right != DType::F32 && right != DType::I8 && right != DType::I16)
      return "its keys or values are neither f32 nor narrow integers";
  }
  const ValueId weights = fused.groups[attention[1]].root();
  if (fused.roles.users[weights] != std::vector{*fused.groups[attention[2]].anchor} ||
      matmul_of(fused, attention[2]).operands[1] == weights)
    return "its weights are used elsewhere too";
  return {};
}

// Whether the one kernel is the faster, in a run. Only it can round.
Condition suits_one_kernel(const opt::FusedGraph& fused, const opt::FlashAttention& attention,
                           const Target& target) {
  Condition always = {0};
  if (!why_not_one_kernel(fused, attention).empty()) return !always;
  if (rounds(fused, attention)) return always;
  const Shape& scores = fused.groups[attention[0]].shape;
  const Dim queries = scores.end()[-2];
  const Dim blocks = query_blocks(queries, target);
  const bool is_shared =
      !blocks.is_constant() || has_enough_tasks({{scores.begin(), scores.end() - 1}, blocks});
  if (!is_shared || !softmax_of(fused, attention)) return !always;
  // As many keys as queries are quick to pack, however few.
  if (queries == scores.back() && !queries.is_constant()) return always;
  return at_least(queries, kFewestQueries);
}

// Weights are not in memory.
ActivationProduct describe_product(const Lowering& context, const Primitive& matmul,
                                   KernelCall& call, bool takes_weights = false) {
  const auto operand = [&](int which) {
    const View view = context.storage.in_memory(matmul.operands[which]);
    return call.access(view, view.strides);
  };
  const Type& left = context.graph.at(matmul.operands[0]).type;
  return {compute_type(matmul.operation), left.dtype, takes_weights ? Access() : operand(0),
          operand(1), left.shape.back()};
}

// Every query reads what varies only with the keys, so that is first copied if it lies scattered.
std::map<ValueId, TermId> add_score_terms(const Lowering& context, const opt::FusionGroup& middle,
                                          KernelCall& call) {
  std::map<ValueId, View> scattered;
  for (const ValueId member : middle.members) {
    const Primitive& primitive = context.graph.at(member);
    if (!is_elementwise(primitive.op())) continue;
    for (const ValueId id : primitive.operands) {
      if (std::ranges::count(middle.members, id) != 0) continue;
      const View& view = context.storage.view(id);
      if (view.source == View::Source::Buffer && view.shape.end()[-2] == 1 &&
          view.strides.back().range().max > 1)
        scattered.emplace(id, view);
    }
  }
  for (const auto& [id, view] : scattered)
    context.storage.place(id, context.storage.in_order(id, opt::row_major(view.shape.size())));
  std::map<ValueId, TermId> terms = add_terms(context, middle, call);
  for (const auto& [id, view] : scattered) context.storage.place(id, view);
  return terms;
}

Candidate as_one_kernel(const Lowering& context, const opt::FlashAttention& attention) {
  const opt::FusedGraph& fused = context.storage.fused();
  const opt::FusionGroup middle = scores_to_weights(fused, attention);
  const Primitive& product = matmul_of(fused, attention[2]);
  opt::PlanBuilder::Nodes nodes;
  add_nodes(context.graph, middle, nodes);
  KernelCall call = describe_group(context, fused.groups[attention[2]], nodes);

  KernelCall rows(context, middle.shape, opt::row_major(middle.shape.size()), middle.reduced);
  const std::map<ValueId, TermId> terms = add_score_terms(context, middle, rows);
  Attention op = {.scoring = describe_product(context, matmul_of(fused, attention[0]), call),
                  .scores = call.adopt(rows),
                  .weights = terms.at(middle.root()),
                  .weighing = describe_product(context, product, call, /*takes_weights=*/true),
                  .result = call.fusion()};
  if (const auto softmax = softmax_of(fused, attention)) op.softmax = as_terms(*softmax, terms);
  return {call, generate_attention(op, context.target), nodes};
}

}  // namespace

bool rounds_its_operands(const Graph& graph, const Primitive& anchor) {
  using enum ComputeType;
  const ComputeType compute = compute_type(anchor.operation);
  return anchor.op() == Op::MatMul && graph.at(anchor.operands[0]).type.dtype == DType::F32 &&
         (compute == Bf16 || compute == Int8Rows || compute == Int7Rows);
}

void lower_rounding_matmul(const Lowering& context, const opt::FusionGroup& group) {
  opt::PlanBuilder::Nodes nodes;
  KernelCall call = describe_group(context, group, nodes);
  const ActivationProduct op = describe_product(context, context.graph.at(*group.anchor), call);
  call.add_step(generate_rounding_matmul(call.fusion(), op, context.target), nodes);
}

std::string why_not_flash_attention(const opt::FusedGraph& fused,
                                    const opt::FlashAttention& attention, const Target& target) {
  if (rounds(fused, attention)) return why_not_one_kernel(fused, attention);
  if (suits_one_kernel(fused, attention, target).proved()) return {};
  return why_not_a_pipeline(fused, attention);
}

void lower_attention(const Lowering& context, const opt::FlashAttention& attention) {
  const Condition suits = suits_one_kernel(context.storage.fused(), attention, context.target);
  if (suits.proved() || suits.disproved()) {
    Candidate only =
        suits.proved() ? as_one_kernel(context, attention) : as_pipeline(context, attention);
    return only.call.add_step(only.kernel, only.nodes);
  }
  // Either may first copy an operand, so both are made before their steps.
  Candidate one = as_one_kernel(context, attention);
  Candidate pipeline = as_pipeline(context, attention);
  one.call.add_alternative(one.kernel, suits, one.nodes);
  pipeline.call.follow(one.call);
  pipeline.call.add_alternative(pipeline.kernel, !suits, pipeline.nodes);
}

}  // namespace onnxc::codegen::cpu
