// Where a model runs: what the options `device` and `target` imply, and what contradicts them.
//
// onnxc never takes the CPU in place of a GPU, or the reverse. It refuses, with Kind::BadArgument.
#pragma once

#include "api/session/options.h"
#include "runtime/format/plan.h"

namespace onnxc::api {

// Whether a compile gives a program for a GPU. At -O0, a GPU's target only sets the rounding.
bool generates_for_gpu(const CompileOptions& options);

// With the target that a GPU implies: "cuda", which suits every card. It needs no driver.
Options with_implied_target(Options options);

// For a program that is to run now, where "cuda" stands for the card that is there. If it is for a
// GPU, this opens the driver, and throws Kind::UnsupportedGpu unless that card can be used.
Options for_this_machine(Options options);

void check_device(const plan::Plan& plan, const RunOptions& options);

}  // namespace onnxc::api
