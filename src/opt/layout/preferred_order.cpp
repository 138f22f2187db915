#include "opt/layout/preferred_order.h"

#include <algorithm>
#include <cstdlib>

namespace onnxc::opt {
namespace {

// The views that a value passes through, each the only user of the last, and what the end demands.
struct Chain {
  enum class Demand : uint8_t { None, RowMajor, Nhwc };
  std::vector<const Primitive*> views;
  Demand demand = Demand::None;
  size_t rank = 0;  // At its end.
};

Chain follow_views(const FusedGraph& fused, const CodeGenerator& generator, ValueId id) {
  const Graph& graph = *fused.graph;
  const Roles& roles = fused.roles;
  Chain chain;
  while (roles.users[id].size() == 1 && !roles.is_result[id] &&
         roles.role[roles.users[id][0]] == Role::View) {
    id = roles.users[id][0];
    chain.views.push_back(&graph.at(id));
  }
  chain.rank = graph.at(id).type.shape.size();
  const std::vector<ValueId>& users = roles.users[id];
  const auto exports = [&](ValueId user) {
    return roles.role[user] == Role::Evaluated || roles.role[user] == Role::Planned;
  };
  const auto slides = [&](ValueId user) {
    return graph.at(user).operands[0] == id && generator.wants_nhwc(graph, graph.at(user));
  };
  if (std::ranges::any_of(users, slides)) {
    chain.demand = Chain::Demand::Nhwc;
  } else if (roles.is_result[id] || std::ranges::any_of(users, exports)) {
    chain.demand = Chain::Demand::RowMajor;
  }
  return chain;
}

bool costs_a_copy(const Chain& chain, const Type& type, const Axes& order) {
  View view = dense_view(type.dtype, type.shape, order);
  for (const Primitive* primitive : chain.views) {
    std::optional<View> next = apply_view(view, *primitive);
    if (!next) return true;
    view = std::move(*next);
  }
  if (chain.demand == Chain::Demand::Nhwc) return view.strides[1] != 1;
  return chain.demand == Chain::Demand::RowMajor && !is_row_major(view);
}

Axes demanded_order(const Graph& graph, const Chain& chain) {
  Axes order = chain.demand == Chain::Demand::Nhwc ? nhwc(chain.rank) : row_major(chain.rank);
  for (auto view = chain.views.rbegin(); view != chain.views.rend(); ++view) {
    if (const auto* transpose = std::get_if<Transpose>(&(*view)->operation)) {
      for (int& axis : order) axis = transpose->order[axis];
    } else if ((*view)->op() == Op::Reshape) {
      order = row_major(graph.at((*view)->operands[0]).type.shape.size());
    }
  }
  return order;
}

}  // namespace

Axes dominant_order(std::span<const View> views, size_t rank, const ShapeHints& hints) {
  const auto spanned = [](const View& view) {
    if (view.source != View::Source::Buffer) return std::ptrdiff_t{0};
    return std::ssize(view.strides) - std::ranges::count(view.strides, Dim(0));
  };
  Axes order = row_major(rank);
  const auto dominant = std::ranges::max_element(
      views, [&](const View& a, const View& b) { return spanned(a) < spanned(b); });
  if (dominant == views.end() || spanned(*dominant) == 0) return order;

  // Axes that it does not span keep their places.
  Axes places = order;
  std::erase_if(places, [&](int axis) { return dominant->strides[axis] == 0; });
  std::vector<double> steps;
  for (const Dim stride : dominant->strides)
    steps.push_back(std::abs(static_cast<double>(hints(stride))));
  Axes sorted = places;
  std::ranges::sort(
      sorted, [&](int a, int b) { return std::pair(-steps[a], a) < std::pair(-steps[b], b); });
  for (size_t i = 0; i < places.size(); ++i) order[places[i]] = sorted[i];
  return order;
}

Axes preferred_order(const FusedGraph& fused, const CodeGenerator& generator, ValueId id,
                     const Axes& natural) {
  const Graph& graph = *fused.graph;
  const Type& type = graph.at(id).type;
  const Chain chain = follow_views(fused, generator, id);
  if (!costs_a_copy(chain, type, natural)) return natural;
  Axes demanded = demanded_order(graph, chain);
  return costs_a_copy(chain, type, demanded) ? natural : demanded;
}

}  // namespace onnxc::opt
