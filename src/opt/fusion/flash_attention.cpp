#include "opt/fusion/flash_attention.h"

#include <algorithm>

namespace onnxc::opt {
namespace {

// A matmul with weights is a layer, not a part of an attention.
bool multiplies_activations(const FusedGraph& fused, const FusionGroup& group) {
  if (!group.anchor) return false;
  const Primitive& matmul = fused.graph->at(*group.anchor);
  return matmul.op() == Op::MatMul && !fused.roles.is_ready(matmul.operands[1]);
}

int group_of_user(const FusedGraph& fused, int index) {
  if (index == kNoGroup) return kNoGroup;
  const std::vector<ValueId>& users = fused.roles.users[fused.groups[index].root()];
  return users.empty() ? kNoGroup : fused.group_of[users.front()];
}

bool feeds_only(const FusedGraph& fused, const FusionGroup& group, int next) {
  const Primitive& root = fused.graph->at(group.root());
  return group.outputs.size() == 1 && !fused.roles.is_result[group.root()] &&
         std::ranges::all_of(fused.roles.users[group.root()], [&](ValueId user) {
           return fused.group_of[user] == next && fused.graph->at(user).region == root.region;
         });
}

}  // namespace

std::string why_not_chained(const FusedGraph& fused, const FlashAttention& attention) {
  const Graph& graph = *fused.graph;
  const FusionGroup& scores = fused.groups[attention[0]];
  const FusionGroup& rows = fused.groups[attention[1]];
  const FusionGroup& product = fused.groups[attention[2]];
  if (!multiplies_activations(fused, scores) || !multiplies_activations(fused, product) ||
      rows.shape != scores.shape || graph.at(rows.root()).type.shape != rows.shape ||
      rows.reduced != Axes{static_cast<int>(scores.shape.size()) - 1})
    return "the work between its matmuls is not one kernel along the rows of the scores";
  const ValueId matmul = product.anchor.value_or(0);
  if (!feeds_only(fused, scores, attention[1]) || !feeds_only(fused, rows, attention[2]) ||
      fused.roles.users[rows.root()] != std::vector{matmul} ||
      graph.at(matmul).operands[1] == rows.root())
    return "its scores are used elsewhere too";
  if (!std::equal(scores.shape.begin(), scores.shape.end() - 1, product.shape.begin(),
                  product.shape.end() - 1))
    return "its scores are broadcast over the values";
  return {};
}

void form_flash_attentions(FusedGraph& fused, const CodeGenerator& generator) {
  for (int scores = static_cast<int>(fused.groups.size()); scores-- > 0;) {
    if (!multiplies_activations(fused, fused.groups[scores])) continue;
    const int rows = group_of_user(fused, scores);
    const int product = group_of_user(fused, rows);
    if (product == kNoGroup || fused.groups[rows].reduced.empty() ||
        !multiplies_activations(fused, fused.groups[product]))
      continue;
    const FlashAttention attention = {scores, rows, product};
    std::string reason = fused.attentions.contains(scores) || fused.attentions.contains(product)
                             ? "it shares a matmul with another attention"
                             : why_not_chained(fused, attention);
    if (reason.empty()) reason = generator.why_not_flash_attention(fused, attention);
    if (!reason.empty()) {
      fused.why_not_fused[fused.groups[scores].root()] = "no flash attention: " + reason;
      continue;
    }
    fused.why_not_fused.erase(fused.groups[scores].root());
    for (const int group : attention) fused.attentions[group] = attention;
  }
}

}  // namespace onnxc::opt
