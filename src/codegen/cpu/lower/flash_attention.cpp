// Flash attention: the kernels of its three groups run in turn on one slice of the queries at a
// time. A slice has whole rows of the scores, so the softmax need not be an online one.
#include "codegen/cpu/generators/map.h"
#include "codegen/cpu/generators/row_pipeline.h"
#include "codegen/cpu/lower/anchors.h"
#include "runtime/format/kernel_abi.h"

namespace onnxc::codegen::cpu {
namespace {

constexpr int64_t kFewestTasks = 4;  // Threads share fewer better in separate kernels.
constexpr int64_t kSize = sizeof(float);

RowSlices slices_of(const Shape& scores) { return slice_rows({scores.begin(), scores.end() - 1}); }

bool has_enough_tasks(const Shape& scores) {
  RowSlices slices = slices_of(scores);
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

}  // namespace

std::string why_not_flash_attention(const opt::FusedGraph& fused,
                                    const opt::FlashAttention& attention) {
  for (const int group : attention) {
    std::string reason = why_not_a_stage(fused, fused.groups[group], group == attention.back());
    if (!reason.empty()) return reason;
  }
  if (has_enough_tasks(fused.groups[attention[0]].shape)) return {};
  return "it has too few heads to share among threads";
}

void lower_attention(const Lowering& context, const opt::FlashAttention& attention) {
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
  pipeline.add_step(
      generate_row_pipeline("attention", slices, stages, slices.rows * row_stride * kSize), nodes);
}

}  // namespace onnxc::codegen::cpu
