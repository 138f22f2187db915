// For a GPU: marks the buffers that lie on the device, and adds the copies to and from the host.
//
//   a = exp(x); b = unique(a); c = exp(b)   ->   x up; exp; a down; unique; b up; exp
//
// A value crosses at most once in a region, and before any loop that it comes into from outside.
// What a region is given goes up before its first kernel, so that one graph holds its launches.
// What a region hands on stays where it is, and so do the model's outputs until the run ends.
#pragma once

#include <span>

#include "runtime/format/executable.h"

namespace onnxc::opt {

// Takes a plan as lowering leaves it. Kernels may write the `overwritten` inputs, whose copies on
// the device so take their place. `places` are kept true.
void place_transfers(plan::Plan& plan, std::span<const plan::BufferId> overwritten = {},
                     std::span<runtime::ValuePlace> places = {});

}  // namespace onnxc::opt
