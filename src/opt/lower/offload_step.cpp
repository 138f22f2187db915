#include "opt/lower/offload_step.h"

#include <map>
#include <set>
#include <utility>

#include "opt/layout/preferred_order.h"
#include "opt/offload/offload.h"

namespace onnxc::opt {
namespace {

class StepBuilder {
 public:
  StepBuilder(Storage& storage, bool any_order)
      : graph_(*storage.fused().graph),
        plan_(storage.plan()),
        storage_(storage),
        any_order_(any_order) {}

  void build(const OffloadedSubgraph& subgraph) {
    PlanBuilder::Nodes nodes;
    std::set<plan::NodeId> listed;
    for (const auto& [id, offer] : subgraph.members) {
      for (const plan::NodeId node : add_member(id, offer).nodes)
        if (listed.insert(node).second) nodes.push_back(node);
    }
    for (const ValueId id : subgraph.results)
      locate(id, storage_.place_result(id), storage_.fused().layouts.at(id).order);
    step_.operations = plan_.expression(subgraph.work);
    plan_.add_step(std::move(step_), std::move(nodes));
  }

 private:
  const Type& type_of(ValueId id) const { return graph_.at(id).type; }

  plan::Offload::Value& add(ValueId id, std::string kind) {
    index_[id] = static_cast<int32_t>(step_.values.size());
    step_.values.push_back({.kind = std::move(kind),
                            .dtype = type_of(id).dtype,
                            .shape = plan_.expressions(type_of(id).shape)});
    return step_.values.back();
  }

  void locate(ValueId id, const View& view, const Axes& order) {
    plan::Offload::Value& value = step_.values[index_.at(id)];
    value.in_memory = true;
    value.address = plan_.address(view);
    // A view's are 0 along an axis of size 1, which libraries take for a broadcast.
    Shape strides(view.shape.size());
    Dim stride = 1;
    for (auto axis = order.rbegin(); axis != order.rend(); ++axis)
      stride = (strides[*axis] = stride) * view.shape[*axis];
    value.strides = plan_.expressions(strides);
  }

  void add_constant(ValueId id) {
    const Type& type = type_of(id);
    const Axes order = row_major(type.shape.size());
    View view = dense_view(type.dtype, type.shape, order);
    view.source = View::Source::Constant;
    view.id = id;
    add(id, "constant");
    locate(id, view, order);
  }

  void add_input(ValueId id) {
    View view = storage_.in_memory(id);
    const size_t rank = view.shape.size();
    const Axes order = any_order_ ? dominant_order(view, plan_.hints()) : row_major(rank);
    if (view.strides != dense_view(view.dtype, view.shape, order).strides)
      view = storage_.in_order(id, order);
    add(id, "input");
    locate(id, view, order);
  }

  const plan::Offload::Value& add_member(ValueId id, const Offer& offer) {
    std::vector<int32_t> operands;
    for (const ValueId operand : offer.operands) {
      if (!index_.contains(operand))
        storage_.fused().roles.is_ready(operand) ? add_constant(operand) : add_input(operand);
      operands.push_back(index_.at(operand));
    }
    plan::Offload::Value& value = add(id, offer.kind);
    value.operands = std::move(operands);
    value.parameters = plan_.expressions(offer.parameters);
    value.nodes = nodes_of(graph_, id, offer);
    return value;
  }

  const Graph& graph_;
  PlanBuilder& plan_;
  Storage& storage_;
  bool any_order_;
  plan::Offload step_;
  std::map<ValueId, int32_t> index_;
};

}  // namespace

void lower_offloaded(Storage& storage, const OffloadedSubgraph& subgraph) {
  StepBuilder(storage, subgraph.any_order).build(subgraph);
}

}  // namespace onnxc::opt
