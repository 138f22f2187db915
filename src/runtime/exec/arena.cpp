#include "runtime/exec/arena.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/support/checked.h"
#include "runtime/format/kernel_abi.h"
#include "runtime/format/steps.h"

namespace onnxc::runtime {
namespace {

SourceNode first_user(const plan::Plan& plan, const plan::Region& region, plan::BufferId buffer) {
  for (const plan::Step& step : region.steps) {
    for (const plan::BufferId used : plan::addressed_by(step))
      if (used == buffer) return plan::source_of(plan, step);
  }
  return {};
}

int64_t padded_bytes(const plan::Buffer& buffer, int64_t elements) {
  constexpr int64_t kGpuCacheLine = 128;
  const int64_t alignment = buffer.on_device ? kGpuCacheLine : kBufferAlignment;
  const int64_t bytes = byte_size(buffer.dtype, element_count({&elements, 1}));
  return checked_multiply(ceil_divide(bytes, alignment), alignment);
}

}  // namespace

int64_t lay_out_arena(const plan::Plan& plan, const plan::Region& region,
                      const ExpressionValues& values, std::span<Placement> placements) {
  int64_t size = 0;
  for (const plan::BufferId id : region.arena) {
    const plan::Buffer& buffer = plan.buffers[id];
    int64_t offset = 0;
    for (const plan::BufferId below : buffer.above)
      offset = std::max(offset, placements[below].offset + placements[below].bytes);
    try {
      placements[id] = {offset, padded_bytes(buffer, values[buffer.elements])};
      size = std::max(size, checked_add(offset, placements[id].bytes));
    } catch (Error& error) {
      error.locate(Stage::Run, first_user(plan, region, id));
      throw;
    }
  }
  return size;
}

Error blame_largest_buffer(const Error& error, const plan::Plan& plan, const plan::Region& region,
                           std::span<const Placement> placements) {
  const auto smaller = [&](plan::BufferId a, plan::BufferId b) {
    return placements[a].bytes < placements[b].bytes;
  };
  const plan::BufferId largest =
      *std::max_element(region.arena.begin(), region.arena.end(), smaller);
  Diagnostic diagnostic = error.diagnostics().front();
  diagnostic.message +=
      fmt::format(" for the values between nodes\nthe largest, {} bytes, is this node's",
                  placements[largest].bytes);
  diagnostic.node = first_user(plan, region, largest);
  return Error(std::move(diagnostic));
}

std::optional<int64_t> constant_arena_bytes(const plan::Plan& plan) {
  const ExpressionSchedule schedule(plan);
  const ExpressionValues values(schedule);
  std::vector<Placement> placements(plan.buffers.size());
  int64_t total = 0;
  for (const plan::Region& region : plan.regions) {
    for (const plan::BufferId id : region.arena) {
      const plan::ExpressionId elements = plan.buffers[id].elements;
      // A negative size belongs to a region whose guards always fail.
      if (!schedule.is_constant(elements) || values[elements] < 0) return std::nullopt;
    }
    total = checked_add(total, lay_out_arena(plan, region, values, placements));
  }
  return total;
}

}  // namespace onnxc::runtime
