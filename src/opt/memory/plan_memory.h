// Memory planning: places every intermediate tensor in its region's arena, and frees heap values
// after their last use.
//
//   a = exp(x); b = matmul(a, w); c = matmul(b, w)   ->   a and c share an offset
//
// The plan stores which buffers lie above which, not offsets. So tensors that are live together
// never overlap, whatever sizes a run brings, and the fit is best at the hinted sizes.
#pragma once

#include <cstdint>
#include <span>

#include "runtime/format/plan.h"

namespace onnxc::opt {

// Takes a plan whose steps write only to Place::Arena, and a likely value for each symbol. Moves to
// the heap what a step or a caller takes whole, and what is sized too late for its arena. Fills in
// Region::arena and `arena_step`, Buffer::above, and each step's `allocates` and `releases`.
void plan_memory(plan::Plan& plan, std::span<const int64_t> symbol_hints);

// Throws InternalError if buffers that are live together may overlap, at any sizes, or a buffer is
// used while it has no memory.
void verify_memory(const plan::Plan& plan);

}  // namespace onnxc::opt
