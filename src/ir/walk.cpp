#include "ir/walk.h"

#include "ir/liveness.h"

namespace onnxc::inline ir {

std::vector<std::vector<ValueId>> run_order(const Graph& graph) {
  Liveness liveness(graph);
  liveness.add(kRootRegion);
  std::vector<std::vector<ValueId>> order(graph.region_count());
  for (RegionId region = 0; region < graph.region_count(); ++region)
    order[region] = liveness.order(region);
  return order;
}

std::vector<RegionId> regions_of(const Primitive& primitive) {
  if (const auto* branch = std::get_if<If>(&primitive.operation))
    return {branch->then_region, branch->else_region};
  if (const auto* loop = std::get_if<Loop>(&primitive.operation)) return {loop->body};
  return {};
}

void replace_regions(Operation& operation, const std::function<RegionId(RegionId)>& replace) {
  if (auto* branch = std::get_if<If>(&operation)) {
    branch->then_region = replace(branch->then_region);
    branch->else_region = replace(branch->else_region);
  } else if (auto* loop = std::get_if<Loop>(&operation)) {
    loop->body = replace(loop->body);
  }
}

bool is_overwritten_input(const Graph& graph, ValueId id) {
  if (graph.at(id).op() != Op::Input) return false;
  const std::vector<ValueId>& inputs = graph.root().inputs;
  const std::vector<Port>& ports = graph.info().inputs;
  for (size_t i = 0; i < inputs.size() && i < ports.size(); ++i)
    if (inputs[i] == id) return ports[i].overwritten;
  return false;
}

bool gives_tuple(Op op) {
  return op == Op::If || op == Op::Loop || op == Op::LibraryCall || op == Op::Deferred;
}

}  // namespace onnxc::inline ir
