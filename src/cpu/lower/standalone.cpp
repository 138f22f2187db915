// Adds the steps of the primitives that fuse with nothing: Concat, Pad, Scatter, Scan, ArgReduce.
#include <algorithm>

#include "cpu/generators/map.h"
#include "cpu/lower/kernels.h"
#include "ir/walk.h"

namespace onnxc::cpu {
namespace {

Axes order_like_operands(const KernelContext& context, ValueId id, size_t operand_count) {
  const Primitive& primitive = context.graph.at(id);
  std::vector<View> operands;
  operands.reserve(operand_count);
  for (size_t i = 0; i < operand_count; ++i)
    operands.push_back(context.storage.view(primitive.operands[i]));
  return choose_order(context.graph, context.roles, id,
                      dominant_order(operands, primitive.type.shape.size(), context.plan.usual()));
}

View schedule_concat(const KernelContext& context, ValueId id, int axis) {
  const Primitive& primitive = context.graph.at(id);
  View result =
      context.storage.is_placed(id)
          ? context.storage.view(id)
          : context.plan.allocate(primitive.type.dtype, primitive.type.shape,
                                  order_like_operands(context, id, primitive.operands.size()));
  Shape starts(result.shape.size());
  for (const ValueId operand : primitive.operands) {
    const View& part = context.storage.view(operand);
    const View place = part_of(result, starts, part.shape);
    const bool in_place = part.source == View::Source::Buffer && part.id == place.id &&
                          part.offset == place.offset && part.strides == place.strides;
    if (!in_place) context.storage.copy(part, place, primitive.origins);
    starts[axis] = starts[axis] + part.shape[axis];
  }
  return result;
}

// Whether the value has one user, which takes it once and runs exactly when it is made.
bool has_sole_user(const KernelContext& context, ValueId id) {
  const std::vector<ValueId>& users = context.roles.users[id];
  if (users.size() != 1 || context.roles.is_result[id]) return false;
  const Primitive& user = context.graph.at(users.front());
  return user.region == context.graph.at(id).region &&
         std::count(user.operands.begin(), user.operands.end(), id) == 1;
}

// Whether a kernel, or the caller, made the value for its one user alone. A concatenation's parts
// may lie in it.
bool may_overwrite(const KernelContext& context, ValueId id) {
  const Role maker = context.roles.role[id];
  const Primitive& primitive = context.graph.at(id);
  const auto is_shared = [&](ValueId part) {
    return context.roles.users[part].size() > 1 &&
           context.storage.view(part).id == context.storage.view(id).id;
  };
  return has_sole_user(context, id) &&
         (maker == Role::Fusable || maker == Role::Anchor || maker == Role::Standalone ||
          is_overwritten_input(context.graph, id)) &&
         (primitive.op() != Op::Concat ||
          std::none_of(primitive.operands.begin(), primitive.operands.end(), is_shared));
}

View schedule_scatter(const KernelContext& context, ValueId id, const Scatter& scatter) {
  const Primitive& primitive = context.graph.at(id);
  const ValueId data = primitive.operands[0];
  View result = context.storage.view(data);
  if (!may_overwrite(context, data)) {
    result = context.plan.allocate(primitive.type.dtype, primitive.type.shape,
                                   row_major(primitive.type.shape.size()));
    context.storage.copy(context.storage.view(data), result, primitive.origins);
  }
  const View& updates = context.storage.view(primitive.operands[1]);
  KernelCall call(context.graph, context.plan, updates.shape, row_major(updates.shape.size()));
  std::vector<TermId> indices;
  for (const ValueId operand : std::span(primitive.operands).subspan(2))
    indices.push_back(call.read(context.storage.view(operand)));
  const TermId update = call.read(updates);
  call.write(call.indexed_access(result, primitive, scatter.follows, indices), update,
             scatter.combiner);
  call.add_step(generate_map(call.fusion(), context.target), primitive.origins);
  return result;
}

// A Scan or an ArgReduce.
View schedule_lines(const KernelContext& context, const Primitive& primitive) {
  const auto* scan = std::get_if<Scan>(&primitive.operation);
  const auto* arg = std::get_if<ArgReduce>(&primitive.operation);
  const View& operand = context.storage.view(primitive.operands[0]);
  const Axes order = dominant_order({&operand, 1}, operand.shape.size(), context.plan.usual());
  KernelCall call(context.graph, context.plan, operand.shape, order,
                  {scan != nullptr ? scan->axis : arg->axis});
  call.read(operand);
  View result = context.plan.allocate(primitive.type.dtype, primitive.type.shape, order);
  call.write(result, call.add({.kind = Term::Kind::Anchor, .dtype = result.dtype}));
  call.add_step(scan != nullptr ? generate_scan(call.fusion(), *scan, context.target)
                                : generate_arg_reduce(call.fusion(), *arg, context.target),
                primitive.origins);
  return result;
}

}  // namespace

void schedule_standalone(const KernelContext& context, ValueId id) {
  const Primitive& primitive = context.graph.at(id);
  Storage& storage = context.storage;
  if (const auto* concat = std::get_if<Concat>(&primitive.operation)) {
    storage.place(id, schedule_concat(context, id, concat->axis));
  } else if (const auto* pad = std::get_if<Pad>(&primitive.operation)) {
    storage.place(
        id, storage.padded(storage.view(primitive.operands[0]), storage.view(primitive.operands[1]),
                           pad->before, primitive.type.shape, order_like_operands(context, id, 1),
                           primitive.origins));
  } else if (const auto* scatter = std::get_if<Scatter>(&primitive.operation)) {
    storage.place(id, schedule_scatter(context, id, *scatter));
  } else {
    storage.place(id, schedule_lines(context, primitive));
  }
}

}  // namespace onnxc::cpu
