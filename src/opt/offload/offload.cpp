#include "opt/offload/offload.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <span>
#include <utility>

#include "base/support/interruption.h"
#include "ir/evaluator/evaluate.h"
#include "opt/offload/clusters.h"
#include "opt/shape_hints.h"

namespace onnxc::opt {
namespace {

// What follows it may rely on its symbols or its guard, and an If or a Loop uses values that are
// not its operands. So nothing moves across it.
bool is_barrier(const Primitive& primitive) {
  const Op op = primitive.op();
  return !primitive.bindings.empty() || op == Op::Guard || op == Op::If || op == Op::Loop;
}

bool is_dynamic(const Shape& dims) {
  return std::any_of(dims.begin(), dims.end(), [](Dim dim) { return !dim.is_constant(); });
}

class Partitioner {
 public:
  Partitioner(FusedGraph& fused, const runtime::Backend& backend, double threshold)
      : fused_(fused), backend_(backend), threshold_(threshold) {
    for (const std::optional<Offer>& offer : offers_)
      for (const ValueId part : offer ? offer->inside : std::span<const ValueId>())
        is_inside_[part] = true;
  }

  void run() {
    mark();
    for (std::vector<ValueId>& order : fused_.roles.order) order = merge_between_barriers(order);
    fused_.partition.backend = backend_.record();
  }

 private:
  Extents hinted_sizes(const Shape& dims) const {
    Extents sizes;
    for (const Dim dim : dims) sizes.push_back(hints_(dim));
    return sizes;
  }

  void mark() {
    static const std::string kConstant = "constant";
    static const std::string kInput = "input";
    runtime::BackendValues values;
    for (ValueId id = 0; id < graph_.size(); ++id) {
      check_interruption();
      const Type& type = graph_.at(id).type;
      const std::optional<Offer>& offer = offers_[id];
      const Shape parameters = offer ? offer->parameters : Shape();
      if (offer) {
        values.add(offer->kind, type.dtype, offer->operands);
      } else {
        values.add(roles_.is_ready(id) ? kConstant : kInput, type.dtype, {});
      }
      values.set_sizes(id, hinted_sizes(type.shape), hinted_sizes(parameters));
      values[id].dynamic = is_dynamic(type.shape) || is_dynamic(parameters);
      if (offer) {
        values[id].offloaded = taken_[id] = is_taken(values, id);
      } else if (!is_inside_[id] && does_work(id)) {
        leave_out(id, fmt::format("onnxc offers no back end this {}",
                                  keyword_of(graph_.at(id).operation)));
      }
    }
  }

  bool does_work(ValueId id) const {
    const Op op = graph_.at(id).op();
    return !roles_.is_ready(id) && roles_.role[id] != Role::Dead &&
           (roles_.role[id] != Role::Planned || op == Op::If || op == Op::Loop);
  }

  bool is_taken(runtime::BackendValues& values, ValueId id) {
    std::vector<Tensor> shown;
    for (const ValueId operand : offers_[id]->operands) {
      const Type& type = graph_.at(operand).type;
      if (!roles_.is_ready(operand) || (bit_width(type.dtype) != 8 && product(type.shape) != 1))
        continue;
      shown.push_back(evaluate_constant(graph_, operand).aligned());
      values[operand].data = const_cast<std::byte*>(shown.back().bytes());
    }
    const std::optional<std::string> reason = backend_.why_declined(values.all(), id);
    for (const ValueId operand : offers_[id]->operands) values[operand].data = nullptr;
    if (reason) leave_out(id, fmt::format("{}: {}", offers_[id]->kind, *reason));
    return !reason;
  }

  // A node keeps the reason of its first heavy part, else of its first that is no view.
  void leave_out(ValueId id, const std::string& reason) {
    const bool is_heavy = offers_[id] && work_of(graph_, id, *offers_[id]) != 0;
    const int weight = 1 + (roles_.role[id] != Role::View ? 1 : 0) + (is_heavy ? 1 : 0);
    for (const int32_t node : nodes_of(graph_, id, offers_[id].value_or(Offer()))) {
      if (weight <= weight_of_reason_[node]) continue;
      weight_of_reason_[node] = weight;
      fused_.partition.left_out[node] = reason;
    }
  }

  std::vector<ValueId> merge_between_barriers(const std::vector<ValueId>& order) {
    std::vector<ValueId> merged;
    std::vector<ValueId> stretch;
    for (const ValueId id : order) {
      if (is_barrier(graph_.at(id))) {
        merge(std::exchange(stretch, {}), merged);
        merged.push_back(id);
      } else if (!is_inside_[id]) {
        stretch.push_back(id);
      }
    }
    merge(stretch, merged);
    return merged;
  }

  const std::vector<ValueId>& operands_of(ValueId id) const {
    return offers_[id] ? offers_[id]->operands : graph_.at(id).operands;
  }

  void merge(const std::vector<ValueId>& stretch, std::vector<ValueId>& order) {
    std::map<ValueId, int> task_of;
    std::vector<Task> tasks;
    for (const ValueId id : stretch) {
      task_of[id] = static_cast<int>(tasks.size());
      Task& task = tasks.emplace_back(Task{.marked = taken_[id]});
      for (const ValueId operand : operands_of(id))
        if (task_of.contains(operand) && !roles_.is_ready(operand))
          task.needs.push_back(task_of[operand]);
    }
    for (const std::vector<int>& cluster : form_clusters(tasks)) {
      std::vector<ValueId> members;
      for (const int task : cluster) {
        const ValueId id = members.emplace_back(stretch[task]);
        if (offers_[id])
          order.insert(order.end(), offers_[id]->inside.begin(), offers_[id]->inside.end());
        order.push_back(id);
      }
      if (taken_[order.back()]) keep_if_worthwhile(members);
    }
  }

  void keep_if_worthwhile(const std::vector<ValueId>& members) {
    OffloadedSubgraph subgraph = subgraph_of(fused_, offers_, members, backend_.takes_any_order());
    std::set<ValueId> border(subgraph.results.begin(), subgraph.results.end());
    double work = 0;
    for (const auto& [id, offer] : subgraph.members) {
      work += static_cast<double>(hints_(work_of(graph_, id, offer)));
      for (const ValueId operand : offer.operands)
        if (!std::ranges::binary_search(members, operand) && !roles_.is_ready(operand))
          border.insert(operand);
    }
    double crossing = 0;
    for (const ValueId id : border)
      crossing += static_cast<double>(hints_(product(graph_.at(id).type.shape)));
    if (threshold_ <= 0 || work >= threshold_ * crossing)
      return add_subgraph(fused_, std::move(subgraph));
    for (const ValueId id : members)
      leave_out(id, "its subgraph has too little work to pay for the tensors on its border");
  }

  FusedGraph& fused_;
  const runtime::Backend& backend_;
  double threshold_;
  const Graph& graph_ = *fused_.graph;
  const Roles& roles_ = fused_.roles;
  ShapeHints hints_{graph_.dims()};
  Offers offers_ = make_offers(fused_);
  std::vector<bool> is_inside_ = std::vector<bool>(graph_.size());
  std::vector<bool> taken_ = std::vector<bool>(graph_.size());
  std::map<int32_t, int> weight_of_reason_;  // By node.
};

std::set<ValueId> primitives_of(const OffloadedSubgraph& subgraph) {
  std::set<ValueId> primitives;
  for (const auto& [id, offer] : subgraph.members) {
    primitives.insert(offer.inside.begin(), offer.inside.end());
    primitives.insert(id);
  }
  return primitives;
}

}  // namespace

void offload(FusedGraph& fused, const runtime::Backend& backend, double threshold) {
  Partitioner(fused, backend, threshold).run();
}

OffloadedSubgraph subgraph_of(const FusedGraph& fused, const Offers& offers,
                              std::span<const ValueId> members, bool any_order) {
  OffloadedSubgraph subgraph = {.any_order = any_order};
  for (const ValueId id : members) subgraph.members.emplace_back(id, offers[id].value());
  const std::set<ValueId> within = primitives_of(subgraph);
  const auto is_outside = [&](ValueId id) { return !within.contains(id); };
  for (const auto& [id, offer] : subgraph.members) {
    subgraph.work = subgraph.work + work_of(*fused.graph, id, offer);
    if (fused.roles.is_result[id] || std::ranges::any_of(fused.roles.users[id], is_outside))
      subgraph.results.push_back(id);
  }
  return subgraph;
}

void add_subgraph(FusedGraph& fused, OffloadedSubgraph subgraph) {
  for (const ValueId id : primitives_of(subgraph)) fused.roles.role[id] = Role::Offloaded;
  const ValueId last = subgraph.members.back().first;
  fused.partition.subgraphs[last] = std::move(subgraph);
}

void verify_offload(const FusedGraph& fused) {
  std::vector<size_t> position(fused.graph->size());
  for (const std::vector<ValueId>& order : fused.roles.order)
    for (size_t i = 0; i < order.size(); ++i) position[order[i]] = i;
  for (const auto& [last, subgraph] : fused.partition.subgraphs) {
    const std::set<ValueId> within = primitives_of(subgraph);
    for (const ValueId id : within) {
      ONNXC_CHECK(fused.graph->at(id).region == fused.graph->at(last).region);
      ONNXC_CHECK(position[id] <= position[last] && position[last] - position[id] < within.size());
    }
  }
  for (ValueId id = 0; id < fused.graph->size(); ++id) {
    for (const ValueId user : fused.roles.users[id])
      ONNXC_CHECK(fused.roles.is_ready(id) || position[id] < position[user] ||
                  fused.graph->at(id).region != fused.graph->at(user).region);
  }
}

}  // namespace onnxc::opt
