// Where each value lies while its region is scheduled, and copies for users that need it otherwise.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "base/target/target.h"
#include "cpu/lower/plan_builder.h"
#include "cpu/lower/roles.h"

namespace onnxc::cpu {

class Storage {
 public:
  Storage(const Graph& graph, const Roles& roles, PlanBuilder& plan, const Target& target);

  const View& view(ValueId id) const { return views_[id]; }
  void place(ValueId id, View view) {
    views_[id] = std::move(view);
    placed_[id] = true;
  }
  bool is_placed(ValueId id) const { return placed_[id]; }
  void place_view(ValueId id);  // For Role::View.

  // The value where it is, unless it is only a position.
  View in_memory(ValueId id);
  // A copy in this order, made once for all that the current region runs.
  View in_order(ValueId id, const Axes& order);
  View whole(ValueId id);
  // The value in the one other form that a generator has for it, likewise made once.
  View derived(ValueId id, const std::function<View(const View&)>& make);

  void copy(const View& from, const View& to, const PlanBuilder::Nodes& nodes);
  // `from` at offset `before` in a new buffer of this shape and order that `fill` fills.
  View padded(const View& from, const View& fill, const Shape& before, const Shape& shape,
              const Axes& order, const PlanBuilder::Nodes& nodes);

  // Forgets the copies that `build` makes: they are gone when its region ends.
  void within_region(const std::function<void()>& build);

 private:
  View constant_view(ValueId id) const;
  View remembered(ValueId id, const Axes& form, const std::function<View(const View&)>& make);

  const Graph& graph_;
  const Roles& roles_;
  PlanBuilder& plan_;
  const Target& target_;
  std::vector<View> views_;
  std::vector<bool> placed_;
  std::vector<std::map<std::pair<ValueId, Axes>, View>> copies_;  // For each open region.
};

}  // namespace onnxc::cpu
