#include "opt/roles.h"

#include <algorithm>
#include <optional>

#include "base/support/checked.h"
#include "base/support/interruption.h"
#include "ir/walk.h"
#include "opt/code_generator.h"

namespace onnxc::opt {
namespace {

// A constant may be this much larger than what it is made of: 2-bit weights as f32. Beyond that it
// is a broadcast, which is cheaper to compute on every run than to store.
constexpr int64_t kMaxGrowth = 16;
constexpr int64_t kAlwaysWorthStoring = int64_t{1} << 20;
// Each stored constant is computed from the model's own, and so repeats the work of those between.
constexpr int kMaxStoredInAChain = 16;

bool is_planned(Op op) {
  return op == Op::Input || op == Op::DimsAsValue || op == Op::ValueAsDim || op == Op::Guard ||
         op == Op::Result || op == Op::If || op == Op::Loop;
}

Role run_time_role(const Graph& graph, const Primitive& primitive, const CodeGenerator& generator) {
  const Op op = primitive.op();
  const auto is_ranked = [&](ValueId id) { return graph.at(id).type.is_ranked_tensor(); };
  if (is_planned(op)) return Role::Planned;
  if (gives_tuple(op) || !primitive.type.is_ranked_tensor() ||
      !std::ranges::all_of(primitive.operands, is_ranked) || !generator.supports(graph, primitive))
    return Role::Evaluated;
  if (is_view(op) || op == Op::Iota) return Role::View;
  if (is_elementwise(op) || op == Op::Gather || op == Op::Reduce) return Role::Fusable;
  if (op == Op::MatMul || op == Op::Convolution || op == Op::WindowReduce) return Role::Anchor;
  return Role::Opaque;
}

int64_t bytes_of(const Type& type) {
  return (product(type.shape) * bit_width(type.dtype)).constant() / 8;
}

// The bytes that it takes to store the primitive, if it should be computed at compile time.
std::optional<int64_t> constant_bytes(const Graph& graph, const Primitive& primitive, Role role,
                                      const std::vector<std::optional<int64_t>>& known) {
  const Op op = primitive.op();
  if (primitive.constness != Constness::Constant || is_planned(op) || !primitive.type.is_static())
    return std::nullopt;
  if (op == Op::Constant) return bytes_of(primitive.type);
  // A bad index in a branch fails only when the branch runs.
  const bool may_fail = (op == Op::Gather || op == Op::Scatter) && primitive.region != kRootRegion;
  if (may_fail || primitive.type.dtype == DType::String) return std::nullopt;
  int64_t sources = 0;
  for (const ValueId operand : primitive.operands) {
    const std::optional<int64_t>& bytes = known[operand];
    if (!bytes) return std::nullopt;
    sources = saturating_add(sources, *bytes);
  }
  if (role == Role::View) return sources;
  const int64_t bytes = bytes_of(primitive.type);
  const int64_t most = std::max(saturating_multiply(sources, kMaxGrowth), kAlwaysWorthStoring);
  if (bytes > most) return std::nullopt;
  // A small result may still take any time, if it is reduced from a broadcast.
  const auto is_too_large = [&](ValueId id) { return bytes_of(graph.at(id).type) > most; };
  if (!is_elementwise(op) && std::ranges::any_of(primitive.operands, is_too_large))
    return std::nullopt;
  return bytes;
}

// `constant_bytes` of each value. Where stored constants follow from one another without end, the
// later ones are left to the run.
std::vector<std::optional<int64_t>> find_constants(const Graph& graph,
                                                   const std::vector<Role>& roles,
                                                   const std::vector<ValueId>& live) {
  std::vector<std::optional<int64_t>> bytes(graph.size());
  std::vector<bool> is_stored(graph.size());
  for (const ValueId id : live) {
    bytes[id] = constant_bytes(graph, graph.at(id), roles[id], bytes);
    if (bytes[id]) continue;
    for (const ValueId operand : graph.at(id).operands) is_stored[operand] = true;
  }
  std::vector<int> chain(graph.size());
  for (const ValueId id : live) {
    if (!bytes[id]) continue;
    for (const ValueId operand : graph.at(id).operands)
      chain[id] = std::max(chain[id], chain[operand] + (is_stored[operand] ? 1 : 0));
    if (chain[id] > kMaxStoredInAChain) bytes[id].reset();
  }
  return bytes;
}

}  // namespace

Roles::Roles(const Graph& graph, const CodeGenerator& generator)
    : order(run_order(graph)),
      role(graph.size(), Role::Dead),
      users(graph.size()),
      is_result(graph.size()),
      ready(graph.size()) {
  std::vector<ValueId> live;
  for (RegionId region = 0; region < graph.region_count(); ++region) {
    live.insert(live.end(), order[region].begin(), order[region].end());
    for (const ValueId result : graph.region(region).results) is_result[result] = true;
  }
  std::ranges::sort(live);

  for (const ValueId id : live) role[id] = run_time_role(graph, graph.at(id), generator);
  const std::vector<std::optional<int64_t>> stored_bytes = find_constants(graph, role, live);
  for (const ValueId id : live) {
    const Primitive& primitive = graph.at(id);
    for (const ValueId operand : primitive.operands)
      if (users[operand].empty() || users[operand].back() != id) users[operand].push_back(id);
    ready[id] = stored_bytes[id].has_value();
    if (primitive.op() == Op::Constant || (ready[id] && role[id] != Role::View))
      role[id] = Role::Constant;
  }
}

void for_each_primitive(const Graph& graph, const Roles& roles, RegionId region,
                        const std::function<void(ValueId)>& visit) {
  for (const ValueId id : roles.order[region]) {
    check_interruption();
    try {
      visit(id);
    } catch (Error& error) {
      error.locate(Stage::Compile, graph.source_of(id));
      throw;
    } catch (const InternalError& error) {
      throw at_node(error, graph.source_of(id));
    }
  }
}

}  // namespace onnxc::opt
