#include "opt/fusion/fuse.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "base/support/diagnostic.h"
#include "opt/fusion/depthwise_blocks.h"
#include "opt/fusion/flash_attention.h"
#include "opt/fusion/rounding_groups.h"
#include "opt/passes/rules.h"

namespace onnxc::opt {
namespace {

constexpr size_t kMaxMembers = 64;
constexpr ValueId kNoReduction = -1;

// For each value, the Reduce that it is, or that it comes from by element-wise work of that shape.
std::vector<ValueId> find_row_sources(const Graph& graph, const Roles& roles) {
  std::vector<ValueId> sources(graph.size(), kNoReduction);
  for (ValueId id = 0; id < graph.size(); ++id) {
    const Primitive& primitive = graph.at(id);
    if (roles.role[id] != Role::Fusable) continue;
    if (primitive.op() == Op::Reduce) sources[id] = id;
    if (!is_elementwise(primitive.op())) continue;
    for (const ValueId operand : primitive.operands) {
      if (sources[operand] != kNoReduction && graph.at(operand).type.shape == primitive.type.shape)
        sources[id] = sources[operand];
    }
  }
  return sources;
}

// Whether `user` needs all of its operand `id` in memory.
bool reads_memory(const FusedGraph& fused, ValueId user, ValueId id) {
  const Primitive& primitive = fused.graph->at(user);
  return fused.roles.role[user] != Role::Fusable ||
         (primitive.op() == Op::Gather && primitive.operands[0] == id);
}

class Grouping {
 public:
  Grouping(FusedGraph& fused, bool is_for_gpu)
      : fused_(fused),
        is_for_gpu_(is_for_gpu),
        graph_(*fused.graph),
        roles_(fused.roles),
        row_sources_(find_row_sources(graph_, roles_)),
        must_be_stored_(graph_.size(), true) {}

  void run() {
    for (ValueId id = graph_.size(); id-- > 0;) {
      const std::vector<ValueId>& users = roles_.users[id];
      must_be_stored_[id] =
          users.empty() || roles_.is_result[id] || std::ranges::any_of(users, [&](ValueId user) {
            return roles_.role[user] == Role::View ? must_be_stored_[user]
                                                   : reads_memory(fused_, user, id);
          });
      if (roles_.role[id] == Role::Fusable || roles_.role[id] == Role::Anchor) place(id);
    }
    for (FusionGroup& group : fused_.groups) std::ranges::reverse(group.members);
    for (FusionGroup& group : fused_.groups) run_on_to_bytes(group);
    for (FusionGroup& group : fused_.groups) follow_producer(group);
    if (!is_for_gpu_) merge_rounding_groups(fused_);
    std::erase_if(fused_.groups, [](const FusionGroup& group) { return group.members.empty(); });
    std::ranges::reverse(fused_.groups);
    for (int index = 0; index < std::ssize(fused_.groups); ++index)
      for (const ValueId member : fused_.groups[index].members) fused_.group_of[member] = index;
    std::erase_if(fused_.why_not_fused, [&](const auto& entry) {
      return std::ranges::all_of(roles_.users[entry.first], [&](ValueId user) {
        return fused_.group_of[user] == fused_.group_of[entry.first];
      });
    });
  }

 private:
  void place(ValueId id) {
    std::string_view obstacle;
    if (!must_be_stored_[id]) {
      obstacle = join_users(id);
      if (obstacle.empty()) return;
      fused_.why_not_fused[id] = obstacle;
    }
    fused_.groups.push_back({.outputs = {id}, .shape = graph_.at(id).type.shape});
    ONNXC_CHECK(join(static_cast<int>(fused_.groups.size()) - 1, id).empty());
  }

  // These two return why they could not, and then change nothing.
  std::string_view join_users(ValueId id) {
    const int index = fused_.group_of[roles_.users[id].front()];
    for (const ValueId user : roles_.users[id]) {
      if (roles_.role[user] == Role::View)
        return "a reshape, transpose, slice or broadcast lies between it and its user";
      if (graph_.at(user).region != graph_.at(id).region)
        return "its user is inside a branch or a loop";
      if (fused_.group_of[user] != index) return "several kernels use its result";
    }
    return join(index, id);
  }

  std::string_view join(int index, ValueId id) {
    FusionGroup& group = fused_.groups[index];
    if (group.members.size() >= kMaxMembers) return "its user's kernel is full";
    const Primitive& primitive = graph_.at(id);
    const bool is_anchor = roles_.role[id] == Role::Anchor;
    const bool is_full = primitive.type.shape == group.shape;
    const bool is_plain = !group.anchor && group.reduced.empty();
    const bool is_per_row = !is_anchor && (!is_full || primitive.op() == Op::Reduce);
    if (!is_full && row_sources_[id] == kNoReduction) return "its user broadcasts it";
    if ((is_anchor || is_per_row) && group.anchor)
      return "its user is fused with another matmul, convolution or pool";
    if (is_anchor && !is_plain) return "its user is fused with a reduction";
    if (is_anchor) group.anchor = id;
    if (is_per_row) {
      const Primitive& reduction = graph_.at(row_sources_[id]);
      const Axes& axes = std::get<Reduce>(reduction.operation).axes;
      const Shape& operand_shape = graph_.at(reduction.operands[0]).type.shape;
      // A plain group of the reduction's own shape becomes work on each row.
      if (!(is_full && is_plain) &&
          (operand_shape != group.shape || (!is_plain && axes != group.reduced)))
        return "its user's kernel has other loops than its reduction";
      group.shape = operand_shape;
      group.reduced = axes;
    }
    group.members.push_back(id);
    fused_.group_of[id] = index;
    return {};
  }

  // Where two anchors meet in one epilogue, as at a residual Add, one of them is stored. If its
  // sums are quantised on the way, it stores the bytes.
  void run_on_to_bytes(FusionGroup& group) {
    if (!group.anchor || !fused_.why_not_fused.contains(group.root())) return;
    std::vector<ValueId> chain;
    for (ValueId last = group.root(); !is_byte(graph_.at(last).type.dtype); last = chain.back()) {
      if (roles_.users[last].size() != 1) return;
      const ValueId id = chain.emplace_back(roles_.users[last].front());
      const Primitive& user = graph_.at(id);
      const auto is_at_hand = [&](ValueId operand) {
        return operand == last || roles_.is_ready(operand);
      };
      if (roles_.role[id] != Role::Fusable || !is_elementwise(user.op()) ||
          fused_.group(id).root() == id || user.type.shape != group.shape ||
          user.region != graph_.at(last).region || !std::ranges::all_of(user.operands, is_at_hand))
        return;
    }
    if (chain.empty() || group.members.size() + chain.size() > kMaxMembers) return;
    fused_.why_not_fused[chain.back()] = fused_.why_not_fused.at(group.root());
    for (const ValueId id : chain) {
      std::erase(fused_.groups[fused_.group_of[id]].members, id);
      fused_.group_of[id] = fused_.group_of[*group.anchor];
      group.members.push_back(id);
    }
    group.outputs = {chain.back()};
  }

  // Element-wise work on nothing but another group's root becomes a second output of that group.
  void follow_producer(FusionGroup& group) {
    std::vector<int>& group_of = fused_.group_of;
    if (group.anchor || !group.reduced.empty() || group.outputs.size() > 1) return;
    int producer = kNoGroup;
    for (const ValueId member : group.members) {
      if (!is_elementwise(graph_.at(member).op())) return;
      for (const ValueId operand : graph_.at(member).operands) {
        if (roles_.is_ready(operand) || group_of[operand] == group_of[member]) continue;
        if (group_of[operand] == kNoGroup ||
            (producer != kNoGroup && producer != group_of[operand]))
          return;
        producer = group_of[operand];
      }
    }
    if (producer == kNoGroup) return;
    FusionGroup& host = fused_.groups[producer];
    // On a GPU, a norm's result and its rounded copy are not worth two trips to memory.
    const bool stores_rows =
        is_for_gpu_ && !host.reduced.empty() && graph_.at(host.root()).type.shape == host.shape;
    if (!(host.anchor || stores_rows) || host.shape != group.shape ||
        host.members.size() + group.members.size() > kMaxMembers ||
        graph_.at(host.root()).region != graph_.at(group.root()).region)
      return;
    for (const ValueId member : std::exchange(group.members, {})) {
      group_of[member] = producer;
      host.members.push_back(member);
    }
    host.outputs.push_back(group.root());
  }

  FusedGraph& fused_;
  bool is_for_gpu_;
  const Graph& graph_;
  const Roles& roles_;
  std::vector<ValueId> row_sources_;
  std::vector<bool> must_be_stored_;  // Whatever is fused.
};

void verify_group(const FusedGraph& fused, int index, const std::vector<int>& position) {
  const FusionGroup& group = fused.groups[index];
  const auto is_member = [&](ValueId id) { return fused.group_of[id] == index; };
  ONNXC_CHECK(!group.outputs.empty() && std::ranges::all_of(group.outputs, is_member));
  ONNXC_CHECK(!group.anchor || group.reduced.empty());
  for (auto member = group.members.begin(); member != group.members.end(); ++member) {
    const Primitive& primitive = fused.graph->at(*member);
    const bool is_stored = std::ranges::count(group.outputs, *member) != 0;
    const auto* reduce = std::get_if<Reduce>(&primitive.operation);
    ONNXC_CHECK(is_member(*member) && primitive.region == fused.graph->at(group.root()).region);
    ONNXC_CHECK(fused.roles.role[*member] ==
                (*member == group.anchor ? Role::Anchor : Role::Fusable));
    ONNXC_CHECK(primitive.type.shape == group.shape || !group.reduced.empty());
    ONNXC_CHECK(reduce == nullptr || reduce->axes == group.reduced);
    ONNXC_CHECK(is_stored || (!fused.roles.is_result[*member] &&
                              std::ranges::all_of(fused.roles.users[*member], is_member)));
    for (const ValueId operand : primitive.operands) {
      if (is_member(operand)) {
        ONNXC_CHECK(std::find(group.members.begin(), member, operand) != member &&
                    !reads_memory(fused, *member, operand));
      } else if (!fused.roles.is_ready(operand) &&
                 fused.graph->at(operand).region == primitive.region) {
        const bool is_fused = fused.group_of[operand] != kNoGroup;
        ONNXC_CHECK(position[is_fused ? fused.group(operand).root() : operand] <
                    position[group.root()]);
      }
    }
  }
}

}  // namespace

void fuse(FusedGraph& fused, const CodeGenerator& generator) {
  Grouping(fused, generator.is_for_gpu()).run();
  form_flash_attentions(fused, generator);
  form_depthwise_blocks(fused, generator);
}

void verify_fusion(const FusedGraph& fused) {
  std::vector<int> position(fused.graph->size());
  for (const std::vector<ValueId>& order : fused.roles.order) {
    for (int i = 0; i < std::ssize(order); ++i) {
      const Role role = fused.roles.role[order[i]];
      position[order[i]] = i;
      ONNXC_CHECK((role == Role::Fusable || role == Role::Anchor) ==
                  (fused.group_of[order[i]] != kNoGroup));
    }
  }
  for (int index = 0; index < std::ssize(fused.groups); ++index)
    verify_group(fused, index, position);
  for (const auto& [index, attention] : fused.attentions)
    ONNXC_CHECK(why_not_chained(fused, attention).empty());
  for (const auto& [index, block] : fused.blocks) {
    ONNXC_CHECK(is_depthwise_block(fused, block));
    for (const int group : block) ONNXC_CHECK(fused.blocks.at(group) == block);
  }
}

}  // namespace onnxc::opt
