#include "opt/offload/partition.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <span>
#include <utility>

#include "base/support/interruption.h"
#include "ir/evaluator/evaluate.h"
#include "opt/offload/clusters.h"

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
  Partitioner(const Graph& graph, Roles& roles, double threshold)
      : graph_(graph),
        roles_(roles),
        hints_(graph.dims()),
        threshold_(threshold),
        offers_(make_offers(graph, roles)),
        is_inside_(graph.size()),
        taken_(graph.size()) {
    for (const std::optional<Offer>& offer : offers_)
      for (const ValueId part : offer ? offer->inside : std::span<const ValueId>())
        is_inside_[part] = true;
  }

  Partition run(const runtime::Backend& backend) {
    mark(backend);
    for (std::vector<ValueId>& order : roles_.order) order = merge_between_barriers(order);
    result_.backend = backend.record();
    for (auto& [last, subgraph] : result_.regions) subgraph.any_order = backend.takes_any_order();
    return std::move(result_);
  }

 private:
  Extents hinted_sizes(const Shape& dims) const {
    Extents sizes;
    for (const Dim dim : dims) sizes.push_back(hints_(dim));
    return sizes;
  }

  void mark(const runtime::Backend& backend) {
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
        values[id].offloaded = taken_[id] = is_taken(backend, values, id);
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

  bool is_taken(const runtime::Backend& backend, runtime::BackendValues& values, ValueId id) {
    std::vector<Tensor> shown;
    for (const ValueId operand : offers_[id]->operands) {
      const Type& type = graph_.at(operand).type;
      if (!roles_.is_ready(operand) || (bit_width(type.dtype) != 8 && product(type.shape) != 1))
        continue;
      shown.push_back(evaluate_constant(graph_, operand).aligned());
      values[operand].data = const_cast<std::byte*>(shown.back().bytes());
    }
    const std::optional<std::string> reason = backend.why_declined(values.all(), id);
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
      result_.left_out[node] = reason;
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
      const size_t first = order.size();
      for (const int task : cluster) {
        const ValueId id = stretch[task];
        if (offers_[id])
          order.insert(order.end(), offers_[id]->inside.begin(), offers_[id]->inside.end());
        order.push_back(id);
      }
      if (taken_[order.back()]) keep_if_worthwhile(std::span(order).subspan(first));
    }
  }

  void keep_if_worthwhile(std::span<const ValueId> primitives) {
    const std::set<ValueId> within(primitives.begin(), primitives.end());
    const auto is_outside = [&](ValueId id) { return !within.contains(id); };
    OffloadedRegion region;
    std::set<ValueId> border;
    double work = 0;
    for (const ValueId id : primitives) {
      if (is_inside_[id]) continue;
      const Offer& offer = region.members.emplace_back(id, *offers_[id]).second;
      region.work = region.work + work_of(graph_, id, offer);
      work += static_cast<double>(hints_(work_of(graph_, id, offer)));
      for (const ValueId operand : offer.operands)
        if (is_outside(operand) && !roles_.is_ready(operand)) border.insert(operand);
      const std::vector<ValueId>& users = roles_.users[id];
      if (roles_.is_result[id] || std::any_of(users.begin(), users.end(), is_outside))
        region.results.push_back(*border.insert(id).first);
    }
    double crossing = 0;
    for (const ValueId id : border)
      crossing += static_cast<double>(hints_(product(graph_.at(id).type.shape)));
    if (threshold_ > 0 && work < threshold_ * crossing) {
      for (const auto& [id, offer] : region.members)
        leave_out(id, "its region has too little work to pay for the tensors on its border");
      return;
    }
    for (const ValueId id : primitives) roles_.role[id] = Role::Offloaded;
    result_.regions[primitives.back()] = std::move(region);
  }

  const Graph& graph_;
  Roles& roles_;
  ShapeHints hints_;
  double threshold_;
  std::vector<std::optional<Offer>> offers_;
  std::vector<bool> is_inside_;
  std::vector<bool> taken_;
  std::map<int32_t, int> weight_of_reason_;  // By node.
  Partition result_;
};

}  // namespace

Partition partition(const Graph& graph, Roles& roles, const runtime::Backend& backend,
                    double threshold) {
  return Partitioner(graph, roles, threshold).run(backend);
}

std::vector<int32_t> nodes_of(const Graph& graph, ValueId id, const Offer& offer) {
  std::vector<int32_t> nodes;
  const auto add_origins = [&](ValueId part) {
    for (const int32_t node : graph.at(part).origins)
      if (std::find(nodes.begin(), nodes.end(), node) == nodes.end()) nodes.push_back(node);
  };
  std::for_each(offer.inside.begin(), offer.inside.end(), add_origins);
  add_origins(id);
  return nodes;
}

}  // namespace onnxc::opt
