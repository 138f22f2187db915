#include <utility>

#include "codegen/gpu/generators/scatter.h"
#include "codegen/gpu/lower/lowering.h"

namespace onnxc::codegen::gpu {

void lower_scatter(const Lowering& context, ValueId id) {
  const Nodes& nodes = context.graph.at(id).origins;
  KernelCall call = describe_scatter(context, id);
  const Fusion& fusion = call.fusion();
  const Condition walks = suits_walking(fusion, context.gpu);
  if (walks.proved()) return call.add_step(generate_walking_scatter(fusion, context.gpu), nodes);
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
