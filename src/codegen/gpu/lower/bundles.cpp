#include "codegen/gpu/lower/bundles.h"

#include <algorithm>
#include <span>
#include <utility>

#include "codegen/fusion/turn.h"
#include "codegen/gpu/generators/bundle.h"
#include "runtime/format/gpu_abi.h"

namespace onnxc::codegen::gpu {
namespace {

using Part = Bundles::Part;

// To move more elements takes longer than a launch.
constexpr int64_t kMostElements = int64_t{1} << 20;
// These bound the size of a kernel, and how many results are made before they are needed.
constexpr size_t kMostInALaunch = 12;
constexpr int kMostWaiting = 32;

bool is_worth_bundling(const Fusion& fusion) {
  const bool takes_shared_memory = find_turn(fusion, [](DType) { return true; }).has_value();
  return !takes_shared_memory && product(fusion.extents).range().min <= kMostElements;
}

// Whether `other` reads or changes what `writer` stores. Maps store values of their own, which may
// share a buffer, as the parts of a concatenation do, but never an element.
bool sees_stores(const Part& other, const Part& writer) {
  return std::ranges::any_of(writer.call.fusion().stores, [&](const Store& store) {
    const plan::BufferId written = writer.call.buffers()[store.access.buffer].buffer;
    const auto is_written = [&](const Access& access) {
      return other.call.buffers()[access.buffer].buffer == written;
    };
    const auto reads_it = [&](const Term& term) {
      return term.kind == Term::Kind::Load && is_written(term.access);
    };
    const Fusion& fusion = other.call.fusion();
    return std::ranges::any_of(fusion.terms, reads_it) ||
           (other.overwrites && std::ranges::any_of(fusion.stores, is_written, &Store::access));
  });
}

void launch_alone(const Lowering& context, Part& part) {
  part.call.add_step(part.generate(part.call.fusion(), context.gpu), part.nodes);
}

void launch_together(const Lowering& context, std::span<Part> parts) {
  if (parts.size() == 1) return launch_alone(context, parts.front());
  KernelCall call(context, {}, {});
  std::vector<GeneratedKernel> kernels;
  Nodes nodes;
  for (const Part& part : parts) {
    GeneratedKernel& kernel =
        kernels.emplace_back(part.generate(call.adopt(part.call), context.gpu));
    kernel.tasks = part.call.tasks_of(kernel);
    for (const plan::NodeId node : part.nodes)
      if (std::ranges::find(nodes, node) == nodes.end()) nodes.push_back(node);
  }
  const auto buffers = static_cast<int>(call.buffers().size());
  const GeneratedKernel bundle = generate_bundle(kernels, buffers, context.gpu);
  if (buffers + std::ssize(bundle.parameters) + runtime::kGpuParameterCount <=
      runtime::kMaxGpuParameters)
    return call.add_step(bundle, std::move(nodes));
  launch_together(context, parts.first(parts.size() / 2));
  launch_together(context, parts.subspan(parts.size() / 2));
}

}  // namespace

void Bundles::add(const Lowering& context, Part part) {
  if (!is_worth_bundling(part.call.fusion())) return launch_alone(context, part);
  if (waiting_ == kMostWaiting) context.plan.add_postponed_steps();

  const auto must_come_first = [&](const Part& earlier) {
    return sees_stores(part, earlier) || sees_stores(earlier, part);
  };
  size_t wave = waves_.size();
  while (wave > 0 && std::ranges::none_of(waves_[wave - 1], must_come_first)) --wave;
  while (wave < waves_.size() && waves_[wave].size() == kMostInALaunch) ++wave;
  if (wave == waves_.size()) waves_.emplace_back();
  waves_[wave].push_back(std::move(part));
  ++waiting_;
  context.plan.postpone([this, context] { launch_all(context); });
}

void Bundles::launch_all(const Lowering& context) {
  waiting_ = 0;
  for (std::vector<Part>& wave : std::exchange(waves_, {})) launch_together(context, wave);
}

}  // namespace onnxc::codegen::gpu
