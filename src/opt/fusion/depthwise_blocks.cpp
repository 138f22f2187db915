#include "opt/fusion/depthwise_blocks.h"

#include <algorithm>

namespace onnxc::opt {
namespace {

constexpr size_t kImageRank = 4;

// Its anchor, if that convolves images with filters of known size.
const Convolution* convolution_of(const Graph& graph, const FusionGroup& group) {
  if (!group.anchor || group.shape.size() != kImageRank) return nullptr;
  const Primitive& anchor = graph.at(*group.anchor);
  const auto* convolution = std::get_if<Convolution>(&anchor.operation);
  return convolution != nullptr && graph.at(anchor.operands[1]).type.is_static() ? convolution
                                                                                 : nullptr;
}

// Whether it is made of the positions of its elements, and has no memory.
bool is_position(const FusedGraph& fused, ValueId id) {
  const Graph& graph = *fused.graph;
  while (graph.at(id).op() == Op::ValueAsDim ||
         (fused.roles.role[id] == Role::View && !graph.at(id).operands.empty()))
    id = graph.at(id).operands[0];
  return graph.at(id).op() == Op::Iota || graph.at(id).op() == Op::DimsAsValue;
}

// A stage cannot report a bad index, nor always tell where it lies.
bool can_be_stage(const FusedGraph& fused, const FusionGroup& group) {
  return std::ranges::none_of(group.members, [&](ValueId id) {
    const Primitive& member = fused.graph->at(id);
    return member.op() == Op::Gather || std::ranges::any_of(member.operands, [&](ValueId operand) {
             return is_position(fused, operand);
           });
  });
}

bool is_pointwise(const FusedGraph& fused, const FusionGroup& group) {
  const Convolution* convolution = convolution_of(*fused.graph, group);
  if (convolution == nullptr) return false;
  const std::vector<ValueId>& operands = fused.graph->at(*group.anchor).operands;
  const Shape& input = fused.graph->at(operands[0]).type.shape;
  const Window& window = convolution->window;
  return convolution->groups == 1 && fused.roles.is_ready(operands[1]) &&
         window.sizes == Shape{1, 1} && window.before == Shape{0, 0} &&
         window.strides == std::vector<int64_t>{1, 1} && input[2] == group.shape[2] &&
         input[3] == group.shape[3];
}

// Whether the first group's result is nothing but the image that the second convolves.
bool is_link(const FusedGraph& fused, const FusionGroup& from, const FusionGroup& to) {
  const Graph& graph = *fused.graph;
  const bool are_neighbours = (is_pointwise(fused, from) && is_depthwise(graph, to)) ||
                              (is_depthwise(graph, from) && is_pointwise(fused, to));
  if (!are_neighbours) return false;
  const ValueId id = from.root();
  const Primitive& user = graph.at(*to.anchor);
  return from.outputs.size() == 1 && !fused.roles.is_result[id] &&
         fused.roles.users[id] == std::vector{*to.anchor} && user.operands[0] == id &&
         user.operands[1] != id && user.region == graph.at(id).region &&
         can_be_stage(fused, from) && can_be_stage(fused, to);
}

}  // namespace

bool is_depthwise(const Graph& graph, const FusionGroup& group) {
  const Convolution* convolution = convolution_of(graph, group);
  return convolution != nullptr && convolution->groups > 1 &&
         graph.at(graph.at(*group.anchor).operands[1]).type.shape[1] == 1;
}

bool is_depthwise_block(const FusedGraph& fused, const DepthwiseBlock& block) {
  for (size_t i = 1; i < block.size(); ++i)
    if (!is_link(fused, fused.groups[block[i - 1]], fused.groups[block[i]])) return false;
  return block.size() > 1 && std::ranges::count_if(block, [&](int index) {
                               return is_depthwise(*fused.graph, fused.groups[index]);
                             }) == 1;
}

void form_depthwise_blocks(FusedGraph& fused, const CodeGenerator& generator) {
  const auto gains = [&](int from, int to) {
    return from != kNoGroup && to != kNoGroup && !fused.blocks.contains(from) &&
           !fused.blocks.contains(to) && is_link(fused, fused.groups[from], fused.groups[to]) &&
           generator.gains_from_block(fused, fused.groups[from], fused.groups[to]);
  };
  for (int index = 0; index < std::ssize(fused.groups); ++index) {
    const FusionGroup& group = fused.groups[index];
    if (!is_depthwise(*fused.graph, group)) continue;
    DepthwiseBlock block = {index};
    const int before = fused.group_of[fused.graph->at(*group.anchor).operands[0]];
    if (gains(before, index)) block.insert(block.begin(), before);
    const std::vector<ValueId>& users = fused.roles.users[group.root()];
    if (!users.empty() && gains(index, fused.group_of[users.front()]))
      block.push_back(fused.group_of[users.front()]);
    if (block.size() == 1) continue;
    for (const int member : block) fused.blocks[member] = block;
  }
}

}  // namespace onnxc::opt
