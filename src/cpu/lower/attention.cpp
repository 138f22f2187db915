#include "cpu/lower/attention.h"

#include <algorithm>

#include "cpu/generators/map.h"
#include "runtime/format/kernel_abi.h"

namespace onnxc::cpu {
namespace {

constexpr int64_t kFewestTasks = 4;  // Threads share fewer better in separate kernels.
constexpr int64_t kSize = sizeof(float);

bool is_plain_matmul(const Graph& graph, const Roles& roles, const Group& group) {
  if (!group.anchor) return false;
  const Primitive& matmul = graph.at(*group.anchor);
  return matmul.op() == Op::MatMul && !roles.is_ready(matmul.operands[1]) &&
         graph.at(matmul.operands[1]).type.dtype == DType::F32;
}

// The one group that uses the group's one result, which is like the scores.
const Group* next_group(const Graph& graph, const Roles& roles, const Groups& groups,
                        const Group& group) {
  const std::vector<ValueId>& users = roles.users[group.root];
  const Primitive& root = graph.at(group.root);
  if (group.outputs.size() != 1 || users.empty() || roles.is_result[group.root] ||
      root.type.dtype != DType::F32 || root.type.shape != group.shape)
    return nullptr;
  const int next = groups.group_of[users.front()];
  const bool alone = std::all_of(users.begin(), users.end(), [&](ValueId user) {
    return groups.group_of[user] == next && graph.at(user).region == root.region;
  });
  return alone && next != kNoGroup ? &groups.groups[next] : nullptr;
}

Shape without_columns(const Shape& shape) { return {shape.begin(), shape.end() - 1}; }

bool has_enough_tasks(const Shape& scores) {
  Shape extents = without_columns(scores);
  extents.back() = slice_rows(extents).count;
  std::erase_if(extents, [](Dim extent) { return !extent.is_constant(); });
  return product(extents).constant() >= kFewestTasks;
}

// A slice cannot tell where it lies, nor report a bad index.
bool depends_on_place(const KernelContext& context, const Group& group) {
  return std::any_of(group.members.begin(), group.members.end(), [&](ValueId member) {
    const Primitive& primitive = context.graph.at(member);
    return primitive.op() == Op::Gather ||
           std::any_of(primitive.operands.begin(), primitive.operands.end(), [&](ValueId operand) {
             return context.storage.view(operand).source == View::Source::Position;
           });
  });
}

// A constant under a dynamic broadcast is packed, and a slice cannot tell which panels are its own.
bool has_constant_weights(const KernelContext& context, const Group& group) {
  return group.anchor && context.storage.view(context.graph.at(*group.anchor).operands[1]).source ==
                             View::Source::Constant;
}

}  // namespace

Attentions::Attentions(const Graph& graph, const Roles& roles, const Groups& groups) {
  for (const Group& scores : groups.groups) {
    if (!is_plain_matmul(graph, roles, scores) || !has_enough_tasks(scores.shape)) continue;
    const Group* weights = next_group(graph, roles, groups, scores);
    if (weights == nullptr || weights->shape != scores.shape ||
        weights->reduced != Axes{static_cast<int>(scores.shape.size()) - 1})
      continue;
    const Group* mix = next_group(graph, roles, groups, *weights);
    if (mix == nullptr || earlier_groups.contains(mix) || by_last_group.contains(mix) ||
        by_last_group.contains(&scores) || !is_plain_matmul(graph, roles, *mix) ||
        without_columns(mix->shape) != without_columns(scores.shape) ||
        roles.users[weights->root] != std::vector{mix->anchor.value()} ||
        graph.at(mix->anchor.value()).operands[1] == weights->root)
      continue;
    by_last_group[mix] = {&scores, weights, mix};
    earlier_groups.insert({&scores, weights});
  }
}

void schedule_attention(const KernelContext& context, const Attention& attention) {
  if (std::any_of(attention.begin(), attention.end(), [&](const Group* group) {
        return depends_on_place(context, *group) || has_constant_weights(context, *group);
      })) {
    for (const Group* group : attention) schedule_group(context, *group);
    return;
  }
  const Shape& shape = attention[0]->shape;
  const Axes order = row_major(shape.size());
  const RowSlices slices = slice_rows(without_columns(shape));
  // An odd number of cache lines keeps the rows of a tile in different sets.
  constexpr int64_t kLine = runtime::kBufferAlignment / kSize;
  const Dim row_stride = ((shape.back() / (2 * kLine)) * 2 + 3) * kLine;
  View scores = {.id = KernelCall::kHandedOn, .shape = shape, .strides = Shape(shape.size())};
  scores.strides[shape.size() - 2] = row_stride;
  scores.strides.back() = 1;
  // The second stage overwrites each score with what becomes of it.
  for (const Group* group : {attention[0], attention[1]})
    context.storage.place(group->root, part_of(scores, Shape(shape.size()), shape));

  KernelCall pipeline(context.graph, context.plan, shape, order);
  std::vector<RowStage> stages;
  PlanBuilder::Nodes nodes;
  for (const Group* group : attention) {
    KernelCall call = describe_group(context, *group, order);
    call.take_rows(slices.rows);
    GeneratedKernel kernel = group->anchor ? generate_anchor(context, *group->anchor, call)
                                           : generate_reduce(call.fusion(), context.target);
    stages.push_back({std::move(kernel), pipeline.adopt_buffers(call)});
    add_nodes(context.graph, *group, nodes);
  }
  pipeline.add_step(
      generate_row_pipeline("attention", slices, stages, slices.rows * row_stride * kSize), nodes);
}

}  // namespace onnxc::cpu
