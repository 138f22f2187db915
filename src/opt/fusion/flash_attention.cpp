#include "opt/fusion/flash_attention.h"

#include <algorithm>
#include <set>

namespace onnxc::opt {
namespace {

constexpr const char* kDeclined = "no flash attention: ";

bool is_matmul(const FusedGraph& fused, const FusionGroup& group) {
  return group.anchor && fused.graph->at(*group.anchor).op() == Op::MatMul;
}

bool feeds_only(const FusedGraph& fused, const FusionGroup& group, int next) {
  const Primitive& root = fused.graph->at(group.root());
  return group.outputs.size() == 1 && !fused.roles.is_result[group.root()] &&
         std::ranges::all_of(fused.roles.users[group.root()], [&](ValueId user) {
           return fused.group_of[user] == next && fused.graph->at(user).region == root.region;
         });
}

void form_flash_attention(FusedGraph& fused, const InlinedComposite& composite,
                          const CodeGenerator& generator) {
  ValueId weights = fused.graph->at(composite.result).operands[0];
  if (fused.graph->at(weights).op() == Op::Pad) weights = fused.graph->at(weights).operands[0];
  const FlashAttention attention = {fused.group_of[composite.parts.front()],
                                    fused.group_of[weights], fused.group_of[composite.result]};
  if (std::ranges::count(attention, kNoGroup) > 0) return;  // A part is offloaded or evaluated.
  std::string reason = why_not_chained(fused, attention);
  if (reason.empty()) reason = generator.why_not_flash_attention(fused, attention);
  const ValueId scores = fused.groups[attention[0]].root();
  if (!reason.empty()) {
    fused.why_not_fused[scores] = kDeclined + reason;
    return;
  }
  fused.why_not_fused.erase(scores);
  for (const int group : attention) fused.attentions[group] = attention;
}

}  // namespace

std::string why_not_chained(const FusedGraph& fused, const FlashAttention& attention) {
  const Graph& graph = *fused.graph;
  const FusionGroup& scores = fused.groups[attention[0]];
  const FusionGroup& rows = fused.groups[attention[1]];
  const FusionGroup& product = fused.groups[attention[2]];
  if (!is_matmul(fused, scores) || !is_matmul(fused, product) || rows.shape != scores.shape ||
      graph.at(rows.root()).type.shape != rows.shape ||
      rows.reduced != Axes{static_cast<int>(scores.shape.size()) - 1} ||
      !feeds_only(fused, scores, attention[1]) || !feeds_only(fused, rows, attention[2]))
    return "the work between its matmuls is not one kernel along the rows of the scores";
  if (!std::equal(scores.shape.begin(), scores.shape.end() - 1, product.shape.begin(),
                  product.shape.end() - 1))
    return "its scores are broadcast over the values";
  return {};
}

void form_flash_attentions(FusedGraph& fused, const CodeGenerator& generator) {
  std::set<ValueId> products;
  for (const InlinedComposite& composite : fused.composites) {
    if (composite.kind != CompositeKind::Attention) continue;
    products.insert(composite.result);
    form_flash_attention(fused, composite, generator);
  }
  // A softmax that weighs activations was meant as an attention, although none was raised.
  for (const InlinedComposite& composite : fused.composites) {
    const auto weighs_values = [&](ValueId id) {
      const Primitive& user = fused.graph->at(id);
      return user.op() == Op::MatMul && !fused.roles.is_ready(user.operands[1]) &&
             user.operands[0] == composite.result && !products.contains(id);
    };
    if (composite.kind == CompositeKind::Softmax && fused.group_of[composite.result] != kNoGroup &&
        std::ranges::any_of(fused.roles.users[composite.result], weighs_values))
      fused.why_not_fused[composite.result] =
          std::string(kDeclined) +
          "its scores are used elsewhere too, or are not a matmul's with no view between";
  }
}

}  // namespace onnxc::opt
