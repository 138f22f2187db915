#include "cpu/lower/kernels.h"

#include <algorithm>
#include <map>

#include "cpu/generators/elementwise.h"
#include "cpu/generators/map.h"
#include "cpu/generators/streamed_reduce.h"
#include "runtime/format/kernel_abi.h"

namespace onnxc::cpu {
namespace {

// Finding each part's place in a concatenation takes time linear in their number.
constexpr size_t kMaxPartsInPlace = 64;
// Pixels that lie a multiple of this apart share few sets of the caches.
constexpr int64_t kCrowdingPixelBytes = 1024;

bool contains(const std::vector<int32_t>& list, int32_t item) {
  return std::find(list.begin(), list.end(), item) != list.end();
}

// The axis that vectors run along.
int innermost(const Axes& order, const Shape& shape) {
  const auto found =
      std::find_if(order.rbegin(), order.rend(), [&](int axis) { return shape[axis] != 1; });
  return found == order.rend() ? -1 : *found;
}

// A gather's data, with its strides along the axes of the result.
View gathered_view(const KernelContext& context, const Primitive& gather) {
  View data = context.storage.view(gather.operands[0]);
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

Axes loop_order(const KernelContext& context, const Group& group) {
  const size_t rank = group.shape.size();
  if (group.anchor)
    return context.graph.at(*group.anchor).op() == Op::MatMul ? row_major(rank)
                                                              : channels_last(rank);
  std::vector<View> operands;
  for (const ValueId member : group.members) {
    const Primitive& primitive = context.graph.at(member);
    if (primitive.op() == Op::Gather) {
      operands.push_back(gathered_view(context, primitive));
      continue;
    }
    for (const ValueId operand : primitive.operands)
      if (!contains(group.members, operand)) operands.push_back(context.storage.view(operand));
  }
  const Axes natural = dominant_order(operands, rank, context.plan.usual());
  return group.reduced.empty() ? choose_order(context.graph, context.roles, group.root, natural)
                               : natural;
}

// Any order will do that keeps the vectors whole.
Axes result_order(const KernelContext& context, ValueId id, const Axes& loops) {
  const Shape& shape = context.graph.at(id).type.shape;
  const Axes wanted = choose_order(context.graph, context.roles, id, loops);
  return innermost(wanted, shape) == innermost(loops, shape) ? wanted : loops;
}

// The first concatenation that takes the value, once, if only kernels and views see it besides.
std::optional<ValueId> concat_user(const KernelContext& context, ValueId id) {
  std::optional<ValueId> found;
  for (const ValueId user : context.roles.users[id]) {
    const Primitive& primitive = context.graph.at(user);
    const Role role = context.roles.role[user];
    if (role == Role::Planned || role == Role::Evaluated || role == Role::Offloaded)
      return std::nullopt;
    if (!found && primitive.op() == Op::Concat && primitive.region == context.graph.at(id).region &&
        primitive.operands.size() <= kMaxPartsInPlace &&
        std::count(primitive.operands.begin(), primitive.operands.end(), id) == 1)
      found = user;
  }
  return context.roles.is_result[id] ? std::nullopt : found;
}

// The part of a concatenation that `id` is to become, if a kernel with these loops can write it
// there.
std::optional<View> place_in_concat(const KernelContext& context, ValueId id, const Axes& loops) {
  const std::optional<ValueId> found = concat_user(context, id);
  if (!found) return std::nullopt;
  const ValueId first_user = *found;
  const Primitive& user = context.graph.at(first_user);
  const auto* concat = std::get_if<Concat>(&user.operation);
  const Shape& shape = user.type.shape;
  if (!std::all_of(shape.begin(), shape.end(), [&](Dim dim) { return context.plan.knows(dim); }))
    return std::nullopt;
  Shape starts(shape.size());
  for (auto part = user.operands.begin(); *part != id; ++part)
    starts[concat->axis] = starts[concat->axis] + context.graph.at(*part).type.shape[concat->axis];
  if (!context.plan.knows(starts[concat->axis])) return std::nullopt;
  if (!context.storage.is_placed(first_user))
    context.storage.place(
        first_user,
        context.plan.allocate(user.type.dtype, shape,
                              choose_order(context.graph, context.roles, first_user, loops)));
  const View part =
      part_of(context.storage.view(first_user), starts, context.graph.at(id).type.shape);
  const int vector_axis = innermost(loops, part.shape);
  return vector_axis < 0 || part.strides[vector_axis] == 1 ? std::optional(part) : std::nullopt;
}

// Whether a window slides over the value, and only kernels that take any strides see it besides.
bool is_slid_over(const KernelContext& context, ValueId id) {
  const std::vector<ValueId>& users = context.roles.users[id];
  const auto slides = [&](ValueId user) {
    const Primitive& primitive = context.graph.at(user);
    const auto* convolution = std::get_if<Convolution>(&primitive.operation);
    return primitive.operands[0] == id &&
           (convolution != nullptr ? convolution->groups > 1 : primitive.op() == Op::WindowReduce);
  };
  const auto takes_any_strides = [&](ValueId user) {
    const Role role = context.roles.role[user];
    return role == Role::Anchor || role == Role::Fusable;
  };
  return !context.roles.is_result[id] && std::any_of(users.begin(), users.end(), slides) &&
         std::all_of(users.begin(), users.end(), takes_any_strides);
}

// A window reads one cache line of each of many pixels. A line of gap between the pixels keeps
// those lines from evicting each other.
Shape shape_with_gaps(const KernelContext& context, ValueId id, const Axes& order) {
  const Type& type = context.graph.at(id).type;
  Shape shape = type.shape;
  if (!is_slid_over(context, id) || order.back() != 1) return shape;
  const int64_t size = element_bytes(type.dtype);
  if (shape[1] * size % kCrowdingPixelBytes == 0)
    shape[1] = shape[1] + (runtime::kBufferAlignment / size);
  return shape;
}

View place_result(const KernelContext& context, ValueId id, const Axes& loops) {
  if (std::optional<View> part = place_in_concat(context, id, loops)) return *part;
  const Type& type = context.graph.at(id).type;
  const Axes order = result_order(context, id, loops);
  const View room = context.plan.allocate(type.dtype, shape_with_gaps(context, id, order), order);
  return part_of(room, Shape(order.size()), type.shape);
}

std::map<ValueId, TermId> add_terms(const KernelContext& context, const Group& group,
                                    KernelCall& call) {
  std::map<ValueId, TermId> terms;
  const auto terms_of = [&](std::span<const ValueId> operands) {
    std::vector<TermId> result;
    for (const ValueId operand : operands) {
      if (!terms.contains(operand)) terms[operand] = call.read(context.storage.view(operand));
      result.push_back(terms[operand]);
    }
    return result;
  };
  for (const ValueId member : group.members) {
    const Primitive& primitive = context.graph.at(member);
    Term term = {.kind = Term::Kind::Anchor, .dtype = primitive.type.dtype};
    if (const auto* gather = std::get_if<Gather>(&primitive.operation)) {
      term.kind = Term::Kind::Load;
      term.operands = terms_of(std::span(primitive.operands).subspan(1));
      term.access = call.indexed_access(context.storage.in_memory(primitive.operands[0]), primitive,
                                        gather->follows, term.operands);
    } else if (member != group.anchor) {
      term.kind = primitive.op() == Op::Reduce ? Term::Kind::Reduction : Term::Kind::Compute;
      term.operation = primitive.operation;
      term.operands = terms_of(primitive.operands);
    }
    terms[member] = call.add(std::move(term));
  }
  return terms;
}

}  // namespace

KernelCall describe_group(const KernelContext& context, const Group& group, const Axes& order) {
  KernelCall call(context.graph, context.plan, group.shape, order, group.reduced);
  const std::map<ValueId, TermId> terms = add_terms(context, group, call);
  for (const ValueId output : group.outputs) {
    if (!context.storage.is_placed(output))
      context.storage.place(output, place_result(context, output, order));
    call.write(context.storage.view(output), terms.at(output));
  }
  return call;
}

void add_nodes(const Graph& graph, const Group& group, PlanBuilder::Nodes& nodes) {
  const auto add_origins = [&](ValueId member) {
    for (const plan::NodeId node : graph.at(member).origins)
      if (!contains(nodes, node)) nodes.push_back(node);
  };
  if (group.anchor) add_origins(*group.anchor);
  for (const ValueId member : group.members) add_origins(member);
}

void schedule_group(const KernelContext& context, const Group& group) {
  KernelCall call = describe_group(context, group, loop_order(context, group));
  PlanBuilder::Nodes nodes;
  add_nodes(context.graph, group, nodes);
  if (!group.reduced.empty() && suits_streaming(call.fusion())) {
    const int partials = call.fill(
        context.plan.allocate(DType::F64, {partial_count(call.fusion(), context.target)}, {0}));
    for (const auto& kernel : generate_streamed_reduce(call.fusion(), partials, context.target))
      call.add_step(kernel, nodes);
    return;
  }
  const auto generate = [&] {
    if (group.anchor) return generate_anchor(context, *group.anchor, call);
    return group.reduced.empty() ? generate_map(call.fusion(), context.target)
                                 : generate_reduce(call.fusion(), context.target);
  };
  call.add_step(generate(), nodes);
}

}  // namespace onnxc::cpu
