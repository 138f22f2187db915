#include "opt/fusion/rounding_groups.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>
#include <vector>

namespace onnxc::opt {
namespace {

constexpr size_t kMaxMembers = 96;
// Of a value with more users, the others are not looked at. That keeps the pass linear.
constexpr size_t kMaxUsers = 16;

// A group, and the later ones that can run in its loops and at its time.
class Merger {
 public:
  Merger(FusedGraph& fused, const std::vector<int>& position, int host)
      : fused_(fused),
        graph_(*fused.graph),
        position_(position),
        host_(host),
        merged_(fused.groups[host]) {
    take(host);
  }

  void run() {
    while (!candidates_.empty()) {
      const int index = candidates_.extract(candidates_.begin()).mapped();
      const FusionGroup& group = fused_.groups[index];
      if (!fits_loops(group) || !has_operands(group)) continue;
      if (merged_.reduced.empty()) merged_.reduced = group.reduced;
      merged_.members.insert(merged_.members.end(), group.members.begin(), group.members.end());
      merged_.outputs.insert(merged_.outputs.end(), group.outputs.begin(), group.outputs.end());
      take(index);
    }
    if (taken_.size() > 1 && !merged_.reduced.empty() && (narrows() || finds_range())) commit();
  }

 private:
  bool is_taken(ValueId id) const { return taken_.contains(fused_.group_of[id]); }
  int start() const { return position_[merged_.root()]; }

  // Those that read its results, or the rows that it reduces, are asked next.
  void take(int index) {
    taken_.insert(index);
    const FusionGroup& group = fused_.groups[index];
    std::vector<ValueId> shared = group.outputs;
    for (const ValueId member : group.members)
      if (graph_.at(member).op() == Op::Reduce) shared.push_back(graph_.at(member).operands[0]);
    for (const ValueId id : shared) {
      const std::vector<ValueId>& users = fused_.roles.users[id];
      for (size_t i = 0; i < std::min(users.size(), kMaxUsers); ++i) {
        if (fused_.group_of[users[i]] == kNoGroup || is_taken(users[i])) continue;
        const ValueId root = fused_.group(users[i]).root();
        if (graph_.at(root).region == graph_.at(merged_.root()).region && position_[root] > start())
          candidates_.emplace(position_[root], fused_.group_of[root]);
      }
    }
  }

  bool fits_loops(const FusionGroup& group) const {
    if (group.anchor || merged_.members.size() + group.members.size() > kMaxMembers) return false;
    if (group.shape == merged_.shape)
      return group.reduced.empty() || merged_.reduced.empty() || group.reduced == merged_.reduced;
    Shape one_for_each_row = merged_.shape;
    for (const int axis : merged_.reduced) one_for_each_row[axis] = 1;
    return group.reduced.empty() && group.shape == one_for_each_row;
  }

  // No kernel runs later than any of its outputs stands, so an earlier value is there by then.
  bool has_operands(const FusionGroup& group) const {
    const RegionId region = graph_.at(group.root()).region;
    return std::ranges::all_of(group.members, [&](ValueId member) {
      const Primitive& primitive = graph_.at(member);
      if (primitive.op() == Op::Gather) return false;
      return std::ranges::all_of(primitive.operands, [&](ValueId id) {
        return is_taken(id) || fused_.group_of[id] == fused_.group_of[member] ||
               fused_.roles.is_ready(id) || graph_.at(id).region != region ||
               position_[id] < start();
      });
    });
  }

  bool narrows() const {
    return std::ranges::any_of(merged_.outputs, [&](ValueId id) {
      const DType dtype = graph_.at(id).type.dtype;
      return dtype == DType::BF16 || (is_integer(dtype) && bit_width(dtype) <= 16);
    });
  }

  bool finds_range() const {
    std::set<std::pair<ValueId, Combiner>> reductions;
    for (const ValueId member : merged_.members)
      if (const auto* reduce = std::get_if<Reduce>(&graph_.at(member).operation))
        reductions.emplace(graph_.at(member).operands[0], reduce->combiner);
    return std::ranges::any_of(reductions, [&](const auto& each) {
      return each.second == Combiner::Min && reductions.contains({each.first, Combiner::Max});
    });
  }

  void commit() {
    const auto by_position = [&](ValueId id) { return position_[id]; };
    std::erase_if(merged_.outputs, [&](ValueId id) {
      const std::vector<ValueId>& users = fused_.roles.users[id];
      return !fused_.roles.is_result[id] && !users.empty() &&
             std::ranges::all_of(users, [&](ValueId user) { return is_taken(user); });
    });
    std::ranges::sort(merged_.outputs, {}, by_position);
    std::ranges::sort(merged_.members, {}, by_position);
    for (const int index : taken_) fused_.groups[index].members.clear();
    for (const ValueId member : merged_.members) fused_.group_of[member] = host_;
    fused_.groups[host_] = std::move(merged_);
  }

  FusedGraph& fused_;
  const Graph& graph_;
  const std::vector<int>& position_;
  int host_;
  FusionGroup merged_;
  std::set<int> taken_;
  std::map<int, int> candidates_;  // By the position of their roots.
};

}  // namespace

void merge_rounding_groups(FusedGraph& fused) {
  std::vector<int> position(fused.graph->size());
  for (const std::vector<ValueId>& order : fused.roles.order)
    for (int i = 0; i < std::ssize(order); ++i) position[order[i]] = i;
  std::vector<bool> has_hosted(fused.groups.size());
  for (const std::vector<ValueId>& order : fused.roles.order) {
    for (const ValueId id : order) {
      const int index = fused.group_of[id];
      if (index == kNoGroup || fused.groups[index].root() != id || fused.groups[index].anchor ||
          has_hosted[index])
        continue;
      has_hosted[index] = true;
      Merger(fused, position, index).run();
    }
  }
}

}  // namespace onnxc::opt
