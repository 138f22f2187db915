#include <optional>
#include <utility>

#include "codegen/gpu/generators/scatter.h"
#include "codegen/gpu/lower/bundles.h"
#include "codegen/gpu/lower/lowering.h"

namespace onnxc::codegen::gpu {
namespace {

// Whether the indices go up by 1 along the axis, as `start + iota` does.
bool counts_along(const Lowering& context, ValueId indices, int axis) {
  const auto counts = [&](ValueId id) {
    const View& view = context.storage.view(id);
    return view.source == View::Source::Position && view.strides[axis] == 1;
  };
  const auto stays = [&](ValueId id) { return context.graph.at(id).type.shape[axis] == 1; };
  const Primitive& primitive = context.graph.at(indices);
  if (primitive.type.dtype != DType::I64) return false;  // Narrower ones may wrap around.
  const auto* binary = std::get_if<Binary>(&primitive.operation);
  if (binary == nullptr || binary->op != BinaryOp::Add) return counts(indices);
  const std::vector<ValueId>& terms = primitive.operands;
  return (counts(terms[0]) && stays(terms[1])) || (stays(terms[0]) && counts(terms[1]));
}

// If only updates along one axis can meet, and an index counts along it: the extent that it
// indexes.
std::optional<Dim> period_of(const Lowering& context, ValueId scatter, const Fusion& fusion) {
  const Access& access = fusion.stores.front().access;
  Axes meeting = kept_axes(fusion);
  std::erase_if(meeting,
                [&](int axis) { return fusion.extents[axis] == 1 || access.strides[axis] != 0; });
  if (meeting.size() != 1) return std::nullopt;
  for (size_t i = 0; i < access.indexed.size(); ++i)
    if (counts_along(context, context.graph.at(scatter).operands[2 + i], meeting.front()))
      return access.indexed[i].extent;
  return std::nullopt;
}

}  // namespace

void lower_scatter(const Lowering& context, ValueId id, Bundles& bundles) {
  const Nodes& nodes = context.graph.at(id).origins;
  KernelCall call = describe_scatter(context, id);
  const Fusion& fusion = call.fusion();
  const Condition walks = suits_walking(fusion, context.gpu);
  if (const std::optional<Dim> period = period_of(context, id, fusion)) {
    const auto generate = [period = *period](const Fusion& own, const Gpu& gpu) {
      return generate_periodic_scatter(own, period, gpu);
    };
    return bundles.add(context, {call, generate, nodes, /*overwrites=*/true});
  }
  if (walks.proved())
    return bundles.add(context, {call, generate_walking_scatter, nodes, /*overwrites=*/true});
  if (const auto kernel = generate_atomic_scatter(fusion, context.gpu))
    return call.add_step(*kernel, nodes);

  const ScatterRoom room = room_for_ordered_scatter(fusion);
  const int buffer =
      call.fill(context.plan.allocate(room.dtype, {choose(walks, 0, room.elements)}, {0}));
  std::vector<GeneratedKernel> launches = generate_ordered_scatter(fusion, buffer, context.gpu);
  const GeneratedKernel last = std::move(launches.back());
  launches.pop_back();
  for (GeneratedKernel& launch : launches) {
    launch.tasks = choose(walks, 0, launch.tasks);
    call.add_step(launch, nodes);
  }
  call.add_alternative(last, !walks, nodes);
  call.add_alternative(generate_walking_scatter(fusion, context.gpu), walks, nodes);
}

}  // namespace onnxc::codegen::gpu
