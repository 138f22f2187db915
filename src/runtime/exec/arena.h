// Gives the buffers of a region's arena their offsets, once their sizes are known.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "runtime/exec/expressions.h"
#include "runtime/format/plan.h"

namespace onnxc::runtime {

struct Placement {
  int64_t offset = 0;  // A multiple of kBufferAlignment, as `bytes` is.
  int64_t bytes = 0;
};

// Fills the `placements` of the region's buffers, by BufferId, and returns the arena's size.
// Throws Error for a size that is negative or overflows, naming the node whose buffer it is.
int64_t lay_out_arena(const plan::Plan& plan, const plan::Region& region,
                      const ExpressionValues& values, std::span<Placement> placements);

// For an arena that has been laid out and cannot be allocated: adds the node that asks for most.
Error blame_largest_buffer(const Error& error, const plan::Plan& plan, const plan::Region& region,
                           std::span<const Placement> placements);

// The size of all arenas together; none if it depends on a run's inputs.
std::optional<int64_t> constant_arena_bytes(const plan::Plan& plan);

}  // namespace onnxc::runtime
