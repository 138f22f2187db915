#include "ir/walk.h"

#include <algorithm>

#include "ir/fields.h"

namespace onnxc::inline ir {

void Liveness::add(RegionId region) {
  open(region);
  while (!work_.empty()) {
    const ValueId id = work_.back();
    work_.pop_back();
    need_all_used_by(graph_.at(id));
  }
}

void Liveness::open(RegionId region) {
  if (!open_regions_.insert(region).second) return;
  for (const ValueId id : graph_.region(region).primitives) {
    const Primitive& primitive = graph_.at(id);
    for (const Binding& binding : primitive.bindings) binders_.emplace(binding.symbol, id);
    if (primitive.op() == Op::Input || primitive.op() == Op::Guard) need(id);
  }
  for (const ValueId id : graph_.region(region).results) need(id);
}

void Liveness::need(ValueId id) {
  if (open_regions_.contains(graph_.at(id).region) && live_.insert(id).second) work_.push_back(id);
}

void Liveness::need_all_used_by(const Primitive& primitive) {
  for (const ValueId operand : primitive.operands) need(operand);
  for (const RegionId region : regions_of(primitive)) open(region);
  for (const Dim dim : dims_of(primitive)) {
    for (const int symbol : dims_.new_symbols(dim))
      if (const auto binder = binders_.find(symbol); binder != binders_.end()) need(binder->second);
  }
}

// The primitive after which, and after whose Results, the condition's symbols are bound. Types rely
// on the guard from then on, so it cannot wait for a symbol that only its message mentions.
ValueId Liveness::awaited_by(const Primitive& guard) const {
  const auto found = binders_.find(std::get<Guard>(guard.operation).condition.newest_symbol());
  if (found == binders_.end()) return kRegionStart;
  const Primitive& binder = graph_.at(found->second);
  if (binder.region != guard.region || binder.op() == Op::Input) return kRegionStart;
  return binder.op() == Op::Result ? binder.operands.front() : found->second;
}

std::vector<ValueId> Liveness::order(RegionId region) const {
  if (!open_regions_.contains(region)) return {};
  std::unordered_map<ValueId, std::vector<ValueId>> guards_after;
  std::vector<ValueId> work;
  for (const ValueId id : graph_.region(region).primitives) {
    const Primitive& primitive = graph_.at(id);
    if (primitive.op() == Op::Guard) {
      guards_after[awaited_by(primitive)].push_back(id);
    } else if (primitive.op() != Op::Input && live_.contains(id)) {
      work.push_back(id);
    }
  }

  std::vector<ValueId> order = graph_.region(region).inputs;
  ValueId last = kRegionStart;
  const auto release_guards = [&] {
    if (const auto ready = guards_after.find(last); ready != guards_after.end())
      order.insert(order.end(), ready->second.begin(), ready->second.end());
  };
  for (const ValueId id : work) {
    if (graph_.at(id).op() != Op::Result) {
      release_guards();
      last = id;
    }
    order.push_back(id);
  }
  release_guards();
  return order;
}

std::vector<std::vector<ValueId>> run_order(const Graph& graph) {
  Liveness liveness(graph);
  liveness.add(kRootRegion);
  std::vector<std::vector<ValueId>> order(graph.region_count());
  for (RegionId region = 0; region < graph.region_count(); ++region)
    order[region] = liveness.order(region);
  return order;
}

std::vector<RegionId> regions_of(const Primitive& primitive) {
  std::vector<RegionId> regions;
  for_each_field(primitive.operation, [&]<class Field>(const Field& field) {
    if constexpr (kIsOneOf<Field, Body>) regions.push_back(field);
  });
  return regions;
}

void replace_regions(Operation& operation, const std::function<RegionId(RegionId)>& replace) {
  for_each_field(operation, [&]<class Field>(Field& field) {
    if constexpr (kIsOneOf<Field, Body>) field = replace(field);
  });
}

bool is_overwritten_input(const Graph& graph, ValueId id) {
  if (graph.at(id).op() != Op::Input) return false;
  const std::vector<ValueId>& inputs = graph.root().inputs;
  const std::vector<Port>& ports = graph.info().inputs;
  for (size_t i = 0; i < inputs.size() && i < ports.size(); ++i)
    if (inputs[i] == id) return ports[i].overwritten;
  return false;
}

std::optional<Axes> axes_along(const Primitive& primitive, const Shape& operand) {
  const Op op = primitive.op();
  if (!is_elementwise(op) && (!is_view(op) || op == Op::Slice)) return std::nullopt;
  const Shape& shape = primitive.type.shape;
  const auto* transposed = std::get_if<Transpose>(&primitive.operation);
  Axes along(operand.size(), -1);
  int next = 0;  // The axes of a Reshape that are not 1 must pair up in order.
  for (int axis = 0; axis < std::ssize(operand); ++axis) {
    if (operand[axis] == 1) continue;
    while (next < std::ssize(shape) && shape[next] == 1) ++next;
    along[axis] = op == Op::Reshape ? next++ : axis;
    if (transposed != nullptr) {
      const Axes& order = transposed->order;
      along[axis] = static_cast<int>(std::ranges::find(order, axis) - order.begin());
    }
    if (along[axis] >= std::ssize(shape) || shape[along[axis]] != operand[axis])
      return std::nullopt;
  }
  return along;
}

}  // namespace onnxc::inline ir
