// Where each value lies in the plan's buffers, and copies for users that need it otherwise.
#pragma once

#include <functional>
#include <map>
#include <utility>
#include <vector>

#include "opt/code_generator.h"
#include "opt/layout/placement.h"
#include "opt/lower/plan_builder.h"

namespace onnxc::opt {

class Storage final : public Placement {
 public:
  Storage(const FusedGraph& fused, PlanBuilder& plan, CodeGenerator& generator)
      : Placement(fused), plan_(plan), generator_(generator) {}

  PlanBuilder& plan() const { return plan_; }

  // The value where it is, unless it is only a position.
  View in_memory(ValueId id);
  // These copy it at most once for all that the current region runs.
  View in_order(ValueId id, const Axes& order);
  View whole(ValueId id);
  View converted(ValueId id, const std::function<View()>& convert);

  void copy(const View& from, const View& to, const PlanBuilder::Nodes& nodes);
  // Copies `from` to offset `before` in `to`, which lies in this order, and `fill` to the rest.
  void pad(const View& from, const View& fill, const Shape& before, const View& to,
           const Axes& order, const PlanBuilder::Nodes& nodes);

  // Forgets the copies that `build` makes: they are gone when its region ends.
  void within_region(const std::function<void()>& build);

 protected:
  View allocate(DType dtype, const Shape& shape, const Axes& order) override {
    return plan_.allocate(dtype, shape, order);
  }
  View heap_buffer(const Type& type) override { return plan_.heap_buffer(type); }
  View row_major_copy(ValueId id) override { return whole(id); }

 private:
  View cached(ValueId id, const Axes& form, const std::function<View()>& make);

  PlanBuilder& plan_;
  CodeGenerator& generator_;
  std::vector<std::map<std::pair<ValueId, Axes>, View>> copies_;  // For each open region.
};

}  // namespace onnxc::opt
