#include "opt/fusion/flash_attention.h"

#include <algorithm>
#include <functional>
#include <set>

namespace onnxc::opt {
namespace {

constexpr const char* kDeclined = "no flash attention: ";
constexpr size_t kMaxAbsorbedMembers = 8;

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

// The attention that ends in this group, whatever the composites say. Of several matmuls that the
// rows read, the latest gives the scores.
void form_unmarked_attention(FusedGraph& fused, int product, const CodeGenerator& generator) {
  const Graph& graph = *fused.graph;
  if (!is_matmul(fused, fused.groups[product])) return;
  const int rows = fused.group_of[graph.at(*fused.groups[product].anchor).operands[0]];
  if (rows == kNoGroup || fused.groups[rows].reduced.empty()) return;
  std::set<int, std::greater<>> candidates;
  for (const ValueId member : fused.groups[rows].members)
    for (const ValueId operand : graph.at(member).operands)
      if (fused.group_of[operand] != kNoGroup) candidates.insert(fused.group_of[operand]);
  const auto is_taken = [&](int group) { return fused.attentions.contains(group); };
  for (const int scores : candidates) {
    const FlashAttention attention = {scores, rows, product};
    if (std::ranges::any_of(attention, is_taken) || !why_not_chained(fused, attention).empty() ||
        !generator.why_not_flash_attention(fused, attention).empty())
      continue;
    for (const int group : attention) {
      fused.attentions[group] = attention;
      if (group != product) fused.why_not_fused.erase(fused.groups[group].root());
    }
  }
}

bool is_cheap(const Primitive& primitive) {
  using enum BinaryOp;
  constexpr BinaryOp kCheap[] = {Add, Subtract, Multiply, Min, Max, And, Or, Xor};
  if (const auto* binary = std::get_if<Binary>(&primitive.operation))
    return std::ranges::count(kCheap, binary->op) != 0;
  if (const auto* unary = std::get_if<Unary>(&primitive.operation))
    return unary->op == UnaryOp::Not || unary->op == UnaryOp::Negate;
  return primitive.op() == Op::Cast || primitive.op() == Op::Select ||
         primitive.op() == Op::Compare;
}

const Primitive& viewed(const Graph& graph, ValueId id) {
  while (is_view(graph.at(id).op())) id = graph.at(id).operands[0];
  return graph.at(id);
}

// Makes a cheap group part of the attentions that use it, if it has no other users and they then
// read no more than its result.
void absorb(FusedGraph& fused, int index) {
  const Graph& graph = *fused.graph;
  const FusionGroup& group = fused.groups[index];
  const std::vector<ValueId>& users = fused.roles.users[group.root()];
  if (group.members.size() > kMaxAbsorbedMembers || fused.roles.is_result[group.root()] ||
      users.empty() || group.shape.empty())
    return;
  std::set<ValueId> float_tensors;
  bool follows_from_positions = group.shape.back() != 1;
  for (const ValueId member : group.members) {
    if (!is_cheap(graph.at(member))) return;
    for (const ValueId operand : graph.at(member).operands) {
      if (fused.group_of[operand] == index) continue;
      const Primitive& base = viewed(graph, operand);
      if (is_float(base.type.dtype) && product(base.type.shape) != 1) float_tensors.insert(operand);
      follows_from_positions &= base.op() == Op::Iota || graph.at(operand).type.shape.back() == 1;
    }
  }
  const auto takes_it = [&](ValueId user) {
    const int host = fused.group_of[user];
    const auto attention = fused.attentions.find(host);
    if (attention == fused.attentions.end() || is_absorbed(fused, user) ||
        graph.at(user).region != graph.at(group.root()).region)
      return false;
    if (user == fused.groups[host].anchor) return float_tensors.size() == 1;
    return follows_from_positions && host != attention->second.back();
  };
  if (!std::ranges::all_of(users, takes_it)) return;
  fused.attentions[index] = fused.attentions.at(fused.group_of[users.front()]);
  fused.why_not_fused.erase(group.root());
}

}  // namespace

bool is_absorbed(const FusedGraph& fused, ValueId id) {
  const auto attention = fused.attentions.find(fused.group_of[id]);
  return attention != fused.attentions.end() &&
         std::ranges::count(attention->second, attention->first) == 0;
}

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
  if (generator.tiles_attention()) {
    const int groups = static_cast<int>(fused.groups.size());
    for (int index = 0; index < groups; ++index) form_unmarked_attention(fused, index, generator);
    for (int index = 0; index < groups; ++index) absorb(fused, index);
  }
  // A softmax that weighs activations was meant as an attention, although none was raised.
  for (const InlinedComposite& composite : fused.composites) {
    const auto weighs_values = [&](ValueId id) {
      const Primitive& user = fused.graph->at(id);
      return user.op() == Op::MatMul && !fused.roles.is_ready(user.operands[1]) &&
             user.operands[0] == composite.result && !products.contains(id) &&
             !fused.attentions.contains(fused.group_of[composite.result]);
    };
    if (composite.kind == CompositeKind::Softmax && fused.group_of[composite.result] != kNoGroup &&
        std::ranges::any_of(fused.roles.users[composite.result], weighs_values))
      fused.why_not_fused[composite.result] =
          std::string(kDeclined) +
          "its scores are used elsewhere too, or are not a matmul's with no view between";
  }
}

}  // namespace onnxc::opt
