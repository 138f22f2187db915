// Places every intermediate tensor in its region's arena, and frees held values after their last
// use.
//
//   a = exp(x); b = matmul(a, w); c = matmul(b, w)   ->   a and c share an offset
//
// The plan stores which buffers lie above which, not offsets. So tensors that are live together
// never overlap, whatever sizes a run brings, and the fit is best at the usual sizes.
#pragma once

#include <cstdint>
#include <span>

#include "runtime/format/plan.h"

namespace onnxc::cpu {

struct BufferFacts {
  plan::RegionId region = 0;
  bool written_by_steps = false;  // If not, it is an input, a result of a step, or weights.
  int64_t usual_bytes = 0;
};

// Fills in Region::arena, Buffer::above, and each step's `allocates` and `releases`.
void plan_memory(plan::Plan& plan, std::span<const BufferFacts> facts);

}  // namespace onnxc::cpu
