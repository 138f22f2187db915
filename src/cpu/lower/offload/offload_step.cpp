#include "cpu/lower/offload/offload_step.h"

#include <map>
#include <set>
#include <utility>

namespace onnxc::cpu {
namespace {

class StepBuilder {
 public:
  StepBuilder(const KernelContext& context, bool any_order)
      : context_(context), any_order_(any_order) {}

  void build(const OffloadedRegion& region) {
    PlanBuilder::Nodes nodes;
    std::set<plan::NodeId> listed;
    for (const auto& [id, offer] : region.members) {
      for (const plan::NodeId node : add_member(id, offer).nodes)
        if (listed.insert(node).second) nodes.push_back(node);
    }
    for (const ValueId id : region.results) place_result(id);
    step_.operations = context_.plan.expression(region.work);
    context_.plan.add_step(std::move(step_), std::move(nodes));
  }

 private:
  const Type& type_of(ValueId id) const { return context_.graph.at(id).type; }

  plan::Offload::Value& add(ValueId id, std::string kind) {
    index_[id] = static_cast<int32_t>(step_.values.size());
    step_.values.push_back({.kind = std::move(kind),
                            .dtype = type_of(id).dtype,
                            .shape = context_.plan.expressions(type_of(id).shape)});
    return step_.values.back();
  }

  void locate(ValueId id, const View& view) {
    plan::Offload::Value& value = step_.values[index_.at(id)];
    value.in_memory = true;
    value.address = context_.plan.address(view);
    // A view's are 0 along an axis of size 1, which libraries take for a broadcast.
    Shape strides(view.shape.size());
    Dim stride = 1;
    const Axes& order = order_.at(id);
    for (auto axis = order.rbegin(); axis != order.rend(); ++axis)
      stride = (strides[*axis] = stride) * view.shape[*axis];
    value.strides = context_.plan.expressions(strides);
  }

  void add_constant(ValueId id) {
    const Type& type = type_of(id);
    View view = dense_view(type.dtype, type.shape, order_[id] = row_major(type.shape.size()));
    view.source = View::Source::Constant;
    view.id = id;
    add(id, "constant");
    locate(id, view);
  }

  void add_input(ValueId id) {
    View view = context_.storage.in_memory(id);
    const size_t rank = view.shape.size();
    const Axes& order = order_[id] =
        any_order_ ? dominant_order({&view, 1}, rank, context_.plan.usual()) : row_major(rank);
    if (view.strides != dense_view(view.dtype, view.shape, order).strides)
      view = context_.storage.in_order(id, order);
    add(id, "input");
    locate(id, view);
  }

  const plan::Offload::Value& add_member(ValueId id, const Offer& offer) {
    std::vector<int32_t> operands;
    for (const ValueId operand : offer.operands) {
      if (!index_.contains(operand))
        context_.roles.is_ready(operand) ? add_constant(operand) : add_input(operand);
      operands.push_back(index_.at(operand));
    }
    order_[id] = likely_order(id, offer);
    plan::Offload::Value& value = add(id, offer.kind);
    value.operands = std::move(operands);
    value.parameters = context_.plan.expressions(offer.parameters);
    value.nodes = nodes_of(context_.graph, id, offer);
    return value;
  }

  // The order in which a library would rather compute it.
  Axes likely_order(ValueId id, const Offer& offer) const {
    const Shape& shape = type_of(id).shape;
    if (offer.kind == "convolution" || offer.kind.starts_with("window_reduce"))
      return channels_last(shape.size());
    for (const ValueId operand : offer.operands)
      if (offer.kind != "matmul" && type_of(operand).shape == shape) return order_.at(operand);
    return row_major(shape.size());
  }

  void place_result(ValueId id) {
    const Type& type = type_of(id);
    order_[id] = any_order_ ? choose_order(context_.graph, context_.roles, id, order_.at(id))
                            : row_major(type.shape.size());
    context_.storage.place(id, context_.plan.allocate(type.dtype, type.shape, order_[id]));
    locate(id, context_.storage.view(id));
  }

  const KernelContext& context_;
  bool any_order_;
  plan::Offload step_;
  std::map<ValueId, int32_t> index_;
  std::map<ValueId, Axes> order_;
};

}  // namespace

void schedule_offloaded(const KernelContext& context, const OffloadedRegion& region,
                        const runtime::Backend& backend) {
  StepBuilder(context, backend.takes_any_order()).build(region);
}

}  // namespace onnxc::cpu
