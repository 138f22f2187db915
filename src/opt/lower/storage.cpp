#include "opt/lower/storage.h"

namespace onnxc::opt {

View Storage::in_memory(ValueId id) {
  return view(id).source == View::Source::Position ? whole(id) : view(id);
}

View Storage::cached(ValueId id, const Axes& form, const std::function<View()>& make) {
  for (const auto& copies : copies_)
    if (const auto made = copies.find({id, form}); made != copies.end()) return made->second;
  return copies_.back().emplace(std::pair(id, form), make()).first->second;
}

View Storage::in_order(ValueId id, const Axes& order) {
  return cached(id, order, [&] {
    View to = plan_.allocate(view(id).dtype, view(id).shape, order);
    copy(view(id), to, fused().graph->at(id).origins);
    return to;
  });
}

View Storage::converted(ValueId id, const std::function<View()>& convert) {
  const Axes no_order = {-1};
  return cached(id, no_order, convert);
}

View Storage::whole(ValueId id) {
  return plan_.is_whole(view(id)) ? view(id) : in_order(id, row_major(view(id).shape.size()));
}

void Storage::copy(const View& from, const View& to, const PlanBuilder::Nodes& nodes) {
  generator_.lower_copy(*this, from, to, nodes);
}

void Storage::pad(const View& from, const View& fill, const Shape& before, const View& to,
                  const Axes& order, const PlanBuilder::Nodes& nodes) {
  View everywhere = fill;
  everywhere.strides.assign(to.shape.size(), 0);
  everywhere.shape = to.shape;
  // Peels the border off an axis at a time, so that no element is written twice.
  View rest = to;
  for (const int axis : order) {
    const auto along = [&](Dim start, Dim extent) {
      Shape starts(to.shape.size());
      Shape extents = rest.shape;
      starts[axis] = start;
      extents[axis] = extent;
      return part_of(rest, starts, extents);
    };
    const Dim end = before[axis] + from.shape[axis];
    if (before[axis] != 0) copy(everywhere, along(0, before[axis]), nodes);
    if (end != to.shape[axis]) copy(everywhere, along(end, to.shape[axis] - end), nodes);
    rest = along(before[axis], from.shape[axis]);
  }
  copy(from, rest, nodes);
}

void Storage::within_region(const std::function<void()>& build) {
  copies_.emplace_back();
  build();
  copies_.pop_back();
}

}  // namespace onnxc::opt
