#include "cpu/lower/groups.h"

#include <algorithm>

namespace onnxc::cpu {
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

class Grouping {
 public:
  Grouping(const Graph& graph, const Roles& roles, Groups& result)
      : graph_(graph),
        roles_(roles),
        groups_(result.groups),
        group_of_(result.group_of),
        row_sources_(find_row_sources(graph, roles)) {}

  void run() {
    for (ValueId id = graph_.size(); id-- > 0;) {
      if (roles_.role[id] != Role::Fusable && roles_.role[id] != Role::Anchor) continue;
      int index = group_of_users(id);
      if (index == kNoGroup || !admit(groups_[index], id)) {
        index = static_cast<int>(groups_.size());
        groups_.push_back({.root = id, .outputs = {id}, .shape = graph_.at(id).type.shape});
        ONNXC_CHECK(admit(groups_.back(), id));
      }
      groups_[index].members.push_back(id);
      group_of_[id] = index;
    }
    for (Group& group : groups_) std::reverse(group.members.begin(), group.members.end());
    for (Group& group : groups_) follow_producer(group);
  }

 private:
  int group_of_users(ValueId id) const {
    const std::vector<ValueId>& users = roles_.users[id];
    if (users.empty() || roles_.is_result[id]) return kNoGroup;
    const int index = group_of_[users.front()];
    const bool together = std::all_of(users.begin(), users.end(), [&](ValueId user) {
      const Primitive& primitive = graph_.at(user);
      const bool reads_memory = roles_.role[user] == Role::Anchor ||
                                (primitive.op() == Op::Gather && primitive.operands[0] == id);
      return group_of_[user] == index && !reads_memory && primitive.region == graph_.at(id).region;
    });
    return together ? index : kNoGroup;
  }

  // Changes the group only if it can take the value.
  bool admit(Group& group, ValueId id) const {
    if (group.members.size() >= kMaxMembers) return false;
    const Primitive& primitive = graph_.at(id);
    const bool is_full = primitive.type.shape == group.shape;
    const bool is_plain = !group.anchor && group.reduced.empty();
    if (roles_.role[id] == Role::Anchor) {
      if (is_full && is_plain) group.anchor = id;
      return is_full && is_plain;
    }
    if (is_full && primitive.op() != Op::Reduce) return true;

    // What is left is computed once for each row of the group's reductions.
    if (row_sources_[id] == kNoReduction || group.anchor) return false;
    const Primitive& reduction = graph_.at(row_sources_[id]);
    const Axes& axes = std::get<Reduce>(reduction.operation).axes;
    const Shape& operand_shape = graph_.at(reduction.operands[0]).type.shape;
    if (is_full && is_plain) group.shape = operand_shape;  // All members so far are of that kind.
    if (operand_shape != group.shape || (!is_plain && axes != group.reduced)) return false;
    group.reduced = axes;
    return true;
  }

  // Element-wise work on nothing but another group's root becomes a second output of that group.
  void follow_producer(Group& group) {
    if (group.anchor || !group.reduced.empty() || group.outputs.size() > 1) return;
    int producer = kNoGroup;
    for (const ValueId member : group.members) {
      if (!is_elementwise(graph_.at(member).op())) return;
      for (const ValueId operand : graph_.at(member).operands) {
        if (roles_.is_ready(operand) || group_of_[operand] == group_of_[member]) continue;
        if (group_of_[operand] == kNoGroup ||
            (producer != kNoGroup && producer != group_of_[operand]))
          return;
        producer = group_of_[operand];
      }
    }
    if (producer == kNoGroup) return;
    Group& host = groups_[producer];
    if (!host.anchor || host.shape != group.shape ||
        host.members.size() + group.members.size() > kMaxMembers ||
        graph_.at(host.root).region != graph_.at(group.root).region)
      return;
    for (const ValueId member : group.members) group_of_[member] = producer;
    host.members.insert(host.members.end(), group.members.begin(), group.members.end());
    host.outputs.push_back(group.root);
  }

  const Graph& graph_;
  const Roles& roles_;
  std::vector<Group>& groups_;
  std::vector<int>& group_of_;
  std::vector<ValueId> row_sources_;
};

}  // namespace

Groups::Groups(const Graph& graph, const Roles& roles) : group_of(graph.size(), kNoGroup) {
  Grouping(graph, roles, *this).run();
}

}  // namespace onnxc::cpu
