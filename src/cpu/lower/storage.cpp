#include "cpu/lower/storage.h"

#include <utility>

#include "cpu/generators/map.h"
#include "cpu/lower/kernel_call.h"

namespace onnxc::cpu {

Storage::Storage(const Graph& graph, const Roles& roles, PlanBuilder& plan, const Target& target)
    : graph_(graph),
      roles_(roles),
      plan_(plan),
      target_(target),
      views_(graph.size()),
      placed_(graph.size()) {
  for (ValueId id = 0; id < graph.size(); ++id) {
    if (roles.role[id] == Role::Constant) {
      views_[id] = constant_view(id);
    } else if (roles.is_ready(id)) {
      place_view(id);
    }
  }
}

View Storage::constant_view(ValueId id) const {
  const Type& type = graph_.at(id).type;
  View view = dense_view(type.dtype, type.shape, row_major(type.shape.size()));
  view.source = View::Source::Constant;
  view.id = id;
  return view;
}

void Storage::place_view(ValueId id) {
  const Primitive& primitive = graph_.at(id);
  if (primitive.op() == Op::Iota) {
    views_[id] = dense_view(DType::I64, primitive.type.shape, {0});
    views_[id].source = View::Source::Position;
    return;
  }
  const ValueId operand = primitive.operands[0];
  std::optional<View> result = apply_view(views_[operand], primitive);
  if (!result && roles_.is_ready(id)) result = constant_view(id);
  if (!result) result = apply_view(whole(operand), primitive);
  ONNXC_CHECK(result.has_value());
  views_[id] = std::move(result).value_or(View());
}

View Storage::in_memory(ValueId id) {
  return views_[id].source == View::Source::Position ? whole(id) : views_[id];
}

View Storage::remembered(ValueId id, const Axes& form,
                         const std::function<View(const View&)>& make) {
  for (const auto& copies : copies_)
    if (const auto made = copies.find({id, form}); made != copies.end()) return made->second;
  return copies_.back().emplace(std::pair(id, form), make(views_[id])).first->second;
}

View Storage::in_order(ValueId id, const Axes& order) {
  return remembered(id, order, [&](const View& from) {
    View to = plan_.allocate(from.dtype, from.shape, order);
    copy(from, to, graph_.at(id).origins);
    return to;
  });
}

View Storage::derived(ValueId id, const std::function<View(const View&)>& make) {
  const Axes no_order = {-1};
  return remembered(id, no_order, make);
}

View Storage::whole(ValueId id) {
  return plan_.is_whole(views_[id]) ? views_[id] : in_order(id, row_major(views_[id].shape.size()));
}

void Storage::copy(const View& from, const View& to, const PlanBuilder::Nodes& nodes) {
  KernelCall call(graph_, plan_, to.shape,
                  dominant_order({&to, 1}, to.shape.size(), plan_.usual()));
  call.write(to, call.read(from));
  GeneratedKernel kernel = generate_map(call.fusion(), target_);
  kernel.name = "copy";
  call.add_step(kernel, nodes);
}

View Storage::padded(const View& from, const View& fill, const Shape& before, const Shape& shape,
                     const Axes& order, const PlanBuilder::Nodes& nodes) {
  View result = plan_.allocate(from.dtype, shape, order);
  View everywhere = fill;
  everywhere.strides.assign(shape.size(), 0);
  everywhere.shape = shape;
  // Peels the border off an axis at a time, so that no element is written twice.
  View rest = result;
  for (const int axis : order) {
    const auto along = [&](Dim start, Dim extent) {
      Shape starts(shape.size());
      Shape extents = rest.shape;
      starts[axis] = start;
      extents[axis] = extent;
      return part_of(rest, starts, extents);
    };
    const Dim end = before[axis] + from.shape[axis];
    if (before[axis] != 0) copy(everywhere, along(0, before[axis]), nodes);
    if (end != shape[axis]) copy(everywhere, along(end, shape[axis] - end), nodes);
    rest = along(before[axis], from.shape[axis]);
  }
  copy(from, rest, nodes);
  return result;
}

void Storage::within_region(const std::function<void()>& build) {
  copies_.emplace_back();
  build();
  copies_.pop_back();
}

}  // namespace onnxc::cpu
