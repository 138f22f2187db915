#include "opt/layout/assign_layouts.h"

#include <algorithm>
#include <map>

#include "base/support/diagnostic.h"
#include "ir/walk.h"
#include "opt/layout/placement.h"
#include "opt/layout/preferred_order.h"

namespace onnxc::opt {
namespace {

// Finding each part's place in a concatenation takes time linear in their number.
constexpr size_t kMaxPartsInPlace = 64;

// The axis that vectors run along, or -1.
int innermost(const Axes& order, const Shape& shape) {
  const auto found =
      std::find_if(order.rbegin(), order.rend(), [&](int axis) { return shape[axis] != 1; });
  return found == order.rend() ? -1 : *found;
}

bool keeps_vectors_whole(const View& view, const Axes& loops) {
  const int axis = innermost(loops, view.shape);
  return axis < 0 || view.strides[axis] == 1;
}

// Whether the user takes the value once, and runs exactly when it is made.
bool takes_once(const Graph& graph, ValueId user, ValueId id) {
  return graph.at(user).region == graph.at(id).region &&
         std::ranges::count(graph.at(user).operands, id) == 1;
}

// The first concatenation that takes the value once, if only kernels and views see it besides.
std::optional<ValueId> concat_user(const FusedGraph& fused, ValueId id) {
  std::optional<ValueId> found;
  for (const ValueId user : fused.roles.users[id]) {
    const Primitive& primitive = fused.graph->at(user);
    const Role role = fused.roles.role[user];
    if (role == Role::Planned || role == Role::Evaluated || role == Role::Offloaded)
      return std::nullopt;
    if (!found && primitive.op() == Op::Concat && primitive.operands.size() <= kMaxPartsInPlace &&
        takes_once(*fused.graph, user, id))
      found = user;
  }
  return fused.roles.is_result[id] ? std::nullopt : found;
}

// Whether it is a Scatter whose data a kernel, or the caller, made for it alone.
bool may_overwrite_data(const FusedGraph& fused, ValueId scatter) {
  const Graph& graph = *fused.graph;
  if (graph.at(scatter).op() != Op::Scatter) return false;
  const ValueId data = graph.at(scatter).operands[0];
  const Role maker = fused.roles.role[data];
  const auto is_shared_part = [&](ValueId part) {
    const auto layout = fused.layouts.find(part);
    return layout != fused.layouts.end() && layout->second.inside == data &&
           fused.roles.users[part].size() > 1;
  };
  return fused.roles.users[data].size() == 1 && !fused.roles.is_result[data] &&
         takes_once(graph, scatter, data) &&
         (maker == Role::Fusable || maker == Role::Anchor || maker == Role::Opaque ||
          is_overwritten_input(graph, data)) &&
         std::ranges::none_of(graph.at(data).operands, is_shared_part);
}

// Whether a window slides over the value, and only kernels that take any strides see it besides.
bool is_slid_over(const FusedGraph& fused, ValueId id) {
  const auto slides = [&](ValueId user) {
    const Primitive& primitive = fused.graph->at(user);
    const auto* convolution = std::get_if<Convolution>(&primitive.operation);
    return primitive.operands[0] == id &&
           (convolution != nullptr ? convolution->groups > 1 : primitive.op() == Op::WindowReduce);
  };
  const auto takes_any_strides = [&](ValueId user) { return fused.group_of[user] != kNoGroup; };
  const std::vector<ValueId>& users = fused.roles.users[id];
  return !fused.roles.is_result[id] && std::ranges::any_of(users, slides) &&
         std::ranges::all_of(users, takes_any_strides);
}

// Whether the group's result stays inside a flash attention.
bool is_handed_on(const FusedGraph& fused, int group) {
  const auto attention = fused.attentions.find(group);
  return attention != fused.attentions.end() && attention->second.back() != group;
}

class LayoutAssignment {
 public:
  LayoutAssignment(FusedGraph& fused, const CodeGenerator& generator)
      : fused_(fused),
        graph_(*fused.graph),
        generator_(generator),
        hints_(graph_.dims()),
        placement_(fused) {}

  void assign_region(RegionId region) {
    for_each_primitive(graph_, fused_.roles, region, [&](ValueId id) {
      assign(id);
      for (const Binding& binding : graph_.at(id).bindings)
        newest_symbol_ = std::max(newest_symbol_, binding.symbol);
    });
  }

 private:
  void assign(ValueId id) {
    switch (fused_.roles.role[id]) {
      case Role::Dead:
      case Role::Constant:
        return;
      case Role::View:
        if (fused_.roles.is_ready(id) || placement_.place_view(id)) return;
        fused_.layouts[id] = {row_major(graph_.at(id).type.shape.size())};
        ONNXC_CHECK(placement_.place_view(id));
        return;
      case Role::Fusable:
      case Role::Anchor:
        if (fused_.group(id).root() == id) assign_group(fused_.group_of[id]);
        return;
      case Role::Opaque:
        if (!placement_.is_placed(id)) set(id, opaque_layout(id));
        return;
      case Role::Offloaded:
        if (const auto found = fused_.partition.subgraphs.find(id);
            found != fused_.partition.subgraphs.end())
          assign_offloaded(found->second);
        return;
      case Role::Evaluated:
      case Role::Planned:
        for (const RegionId region : regions_of(graph_.at(id))) assign_region(region);
        placement_.place_planned(id);
        return;
    }
  }

  void set(ValueId id, Layout layout) {
    fused_.layouts[id] = std::move(layout);
    placement_.place_result(id);
  }

  Axes order_for(ValueId id, const Axes& natural) const {
    return preferred_order(fused_, generator_, id, natural);
  }

  void assign_group(int index) {
    FusionGroup& group = fused_.groups[index];
    if (group.anchor) {
      group.loops = generator_.loop_order(graph_.at(*group.anchor));
    } else if (fused_.attentions.contains(index)) {
      group.loops = row_major(group.shape.size());
    } else {
      const Axes natural = dominant_order(operand_views(index), group.shape.size(), hints_);
      group.loops = group.reduced.empty() ? order_for(group.root(), natural) : natural;
    }
    if (is_handed_on(fused_, index)) return;
    for (const ValueId id : group.outputs) set(id, result_layout(id, group.loops));
  }

  std::vector<View> operand_views(int group) const {
    std::vector<View> views;
    for (const ValueId member : fused_.groups[group].members) {
      const Primitive& primitive = graph_.at(member);
      if (primitive.op() == Op::Gather) {
        views.push_back(gathered_view(primitive));
        continue;
      }
      for (const ValueId operand : primitive.operands)
        if (fused_.group_of[operand] != group) views.push_back(placement_.view(operand));
    }
    return views;
  }

  // A gather's data, with its strides along the axes of the result.
  View gathered_view(const Primitive& gather) const {
    View data = placement_.view(gather.operands[0]);
    const Axes& follows = std::get<Gather>(gather.operation).follows;
    Shape strides(gather.type.shape.size());
    for (size_t axis = 0; axis < follows.size(); ++axis) {
      // An indexed axis stays where it is if the rank does.
      const int along = follows[axis] == kIndexed && follows.size() == strides.size()
                            ? static_cast<int>(axis)
                            : follows[axis];
      if (along != kIndexed) strides[along] = data.strides[axis];
    }
    data.strides = std::move(strides);
    return data;
  }

  Layout result_layout(ValueId id, const Axes& loops) {
    const std::optional<ValueId> concat = concat_user(fused_, id);
    if (concat && can_write_into(*concat, id, loops)) return {.inside = concat};
    const Type& type = graph_.at(id).type;
    Axes order = order_for(id, loops);
    if (innermost(order, type.shape) != innermost(loops, type.shape)) order = loops;
    const bool has_gap = is_slid_over(fused_, id) && order.back() == 1;
    return {order, has_gap ? generator_.pixel_gap(type) : 0};
  }

  // The first part that asks gives the concatenation its layout.
  bool can_write_into(ValueId concat, ValueId id, const Axes& loops) {
    const auto is_bound = [&](Dim dim) { return dim.newest_symbol() <= newest_symbol_; };
    const Shape starts = starts_in_concat(graph_, concat, id);
    if (!std::ranges::all_of(graph_.at(concat).type.shape, is_bound) ||
        !std::ranges::all_of(starts, is_bound))
      return false;
    if (!placement_.is_placed(concat)) set(concat, {order_for(concat, loops)});
    return keeps_vectors_whole(part_of(placement_.view(concat), starts, graph_.at(id).type.shape),
                               loops);
  }

  Layout opaque_layout(ValueId id) const {
    const Primitive& primitive = graph_.at(id);
    const size_t rank = primitive.type.shape.size();
    if (may_overwrite_data(fused_, id)) return {.inside = primitive.operands[0]};
    if (primitive.op() == Op::Scatter) return {row_major(rank)};
    const Axes natural = dominant_order(placement_.views(primitive.operands), rank, hints_);
    const bool only_copies = primitive.op() == Op::Concat || primitive.op() == Op::Pad;
    return {only_copies ? order_for(id, natural) : natural};
  }

  // Guesses the orders in which a library would rather compute.
  void assign_offloaded(const OffloadedSubgraph& subgraph) {
    std::map<ValueId, Axes> orders;
    for (const auto& [id, offer] : subgraph.members) {
      const Shape& shape = graph_.at(id).type.shape;
      const Op op = graph_.at(id).op();
      const auto like = std::ranges::find_if(
          offer.operands, [&](ValueId operand) { return graph_.at(operand).type.shape == shape; });
      if (op == Op::Convolution || op == Op::WindowReduce) {
        orders[id] = nhwc(shape.size());
      } else if (op == Op::MatMul || like == offer.operands.end()) {
        orders[id] = row_major(shape.size());
      } else {
        orders[id] =
            orders.contains(*like) ? orders[*like] : dominant_order(placement_.view(*like), hints_);
      }
    }
    for (const ValueId id : subgraph.results)
      set(id, {subgraph.any_order ? order_for(id, orders[id]) : row_major(orders[id].size())});
  }

  FusedGraph& fused_;
  const Graph& graph_;
  const CodeGenerator& generator_;
  ShapeHints hints_;
  Placement placement_;
  int newest_symbol_ = -1;  // That is bound by now.
};

bool is_order(const Axes& order, const Shape& shape) {
  return std::ranges::is_permutation(order, row_major(shape.size()));
}

void verify_layout(const FusedGraph& fused, ValueId id) {
  ONNXC_CHECK(fused.layouts.contains(id));
  const auto& [order, gap, inside] = fused.layouts.at(id);
  const Primitive& primitive = fused.graph->at(id);
  if (!inside) {
    ONNXC_CHECK(is_order(order, primitive.type.shape));
    ONNXC_CHECK(gap == 0 || (gap > 0 && is_slid_over(fused, id)));
  } else if (*inside < id) {
    ONNXC_CHECK(may_overwrite_data(fused, id) && inside == primitive.operands[0]);
  } else {
    ONNXC_CHECK(fused.group_of[id] != kNoGroup && inside == concat_user(fused, id));
    verify_layout(fused, *inside);
  }
}

}  // namespace

void assign_layouts(FusedGraph& fused, const CodeGenerator& generator) {
  LayoutAssignment(fused, generator).assign_region(kRootRegion);
}

void verify_layouts(const FusedGraph& fused, const CodeGenerator& generator) {
  for (const auto& [last, subgraph] : fused.partition.subgraphs)
    for (const ValueId id : subgraph.results) ONNXC_CHECK(fused.layouts.contains(id));
  Placement placement(fused);
  for (ValueId id = 0; id < fused.graph->size(); ++id) {
    const Role role = fused.roles.role[id];
    if (role == Role::View) {
      ONNXC_CHECK(fused.roles.is_ready(id) || placement.place_view(id));
    } else if (role == Role::Planned || role == Role::Evaluated) {
      placement.place_planned(id);
    } else if (role == Role::Opaque || fused.layouts.contains(id)) {
      verify_layout(fused, id);
      placement.place_result(id);
    }
  }
  for (int index = 0; index < std::ssize(fused.groups); ++index) {
    const FusionGroup& group = fused.groups[index];
    ONNXC_CHECK(is_order(group.loops, group.shape));
    ONNXC_CHECK(!group.anchor ||
                group.loops == generator.loop_order(fused.graph->at(*group.anchor)));
    if (is_handed_on(fused, index)) continue;
    for (const ValueId id : group.outputs)
      ONNXC_CHECK(placement.is_placed(id) && keeps_vectors_whole(placement.view(id), group.loops));
  }
}

}  // namespace onnxc::opt
