#include "opt/layout/placement.h"

#include <utility>

namespace onnxc::opt {
namespace {

View dense_from(View::Source source, ValueId id, const Type& type) {
  const Shape shape = type.is_tensor() ? type.shape : Shape();
  View view = dense_view(type.dtype, shape, row_major(shape.size()));
  view.source = source;
  view.id = id;
  return view;
}

}  // namespace

Placement::Placement(const FusedGraph& fused)
    : fused_(fused), views_(fused.graph->size()), placed_(views_.size()) {
  for (ValueId id = 0; id < fused.graph->size(); ++id) {
    // A constant's reshape that strides cannot express is a constant of its own.
    if (fused.roles.role[id] == Role::Constant || (fused.roles.is_ready(id) && !place_view(id)))
      views_[id] = dense_from(View::Source::Constant, id, fused.graph->at(id).type);
  }
}

std::vector<View> Placement::views(std::span<const ValueId> ids) const {
  std::vector<View> result;
  for (const ValueId id : ids) result.push_back(views_[id]);
  return result;
}

const View& Placement::place(ValueId id, View view) {
  placed_[id] = true;
  return views_[id] = std::move(view);
}

const View& Placement::place_result(ValueId id) {
  if (placed_[id]) return views_[id];
  const Type& type = fused_.graph->at(id).type;
  const auto& [order, gap, inside] = fused_.layouts.at(id);
  if (inside && *inside < id) return place(id, views_[*inside]);
  if (inside)
    return place(id, part_of(place_result(*inside), starts_in_concat(*fused_.graph, *inside, id),
                             type.shape));
  Shape room = type.shape;
  if (gap != 0) room[order.back()] = room[order.back()] + gap;
  return place(id, part_of(allocate(type.dtype, room, order), Shape(room.size()), type.shape));
}

bool Placement::place_view(ValueId id) {
  const Primitive& primitive = fused_.graph->at(id);
  std::optional<View> view;
  if (primitive.op() == Op::Iota) {
    view = dense_from(View::Source::Position, 0, primitive.type);
  } else {
    const ValueId operand = primitive.operands[0];
    view = apply_view(fused_.layouts.contains(id) ? row_major_copy(operand) : views_[operand],
                      primitive);
  }
  if (view) views_[id] = *view;
  return view.has_value();
}

const View& Placement::place_planned(ValueId id) {
  const Primitive& primitive = fused_.graph->at(id);
  const Type& type = primitive.type;
  if (primitive.op() == Op::ValueAsDim) return place(id, views_[primitive.operands[0]]);
  const auto* dims = std::get_if<DimsAsValue>(&primitive.operation);
  if (dims == nullptr) return place(id, heap_buffer(type));
  if (dims->elements.size() != 1)
    return place(id, allocate(type.dtype, type.shape, row_major(type.shape.size())));
  View position = dense_from(View::Source::Position, 0, type);
  position.offset = dims->elements[0];
  return place(id, position);
}

View Placement::allocate(DType dtype, const Shape& shape, const Axes& order) {
  View view = dense_view(dtype, shape, order);
  view.id = buffer_count_++;
  return view;
}

View Placement::heap_buffer(const Type& type) {
  return dense_from(View::Source::Buffer, buffer_count_++, type);
}

View Placement::row_major_copy(ValueId id) {
  return allocate(views_[id].dtype, views_[id].shape, row_major(views_[id].shape.size()));
}

Shape starts_in_concat(const Graph& graph, ValueId concat, ValueId operand) {
  const Primitive& primitive = graph.at(concat);
  const int axis = std::get<Concat>(primitive.operation).axis;
  Shape starts(primitive.type.shape.size());
  for (auto part = primitive.operands.begin(); *part != operand; ++part)
    starts[axis] = starts[axis] + graph.at(*part).type.shape[axis];
  return starts;
}

}  // namespace onnxc::opt
