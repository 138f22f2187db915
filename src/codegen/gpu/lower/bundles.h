// Small maps, copies and scatters cost little more than their launches, so those that follow one
// another and are independent share one.
//
//   a = exp x; b = gather a i; c = negate x; d = gather c i   ->   {a, c}, {b, d}
//
// They wait until the plan gets a step of another kind. Each then runs as early as the buffers that
// it touches allow.
#pragma once

#include <functional>
#include <vector>

#include "codegen/gpu/lower/lowering.h"

namespace onnxc::codegen::gpu {

class Bundles {
 public:
  struct Part {
    KernelCall call;  // All its buffers are in its fusion.
    std::function<GeneratedKernel(const Fusion&, const Gpu&)> generate;
    Nodes nodes;
    bool overwrites = false;  // Its result holds another value at first, as a scatter's does.
  };

  void add(const Lowering& context, Part part);

 private:
  void launch_all(const Lowering& context);

  // No part of a wave needs another of it, or of a later one.
  std::vector<std::vector<Part>> waves_;
  int waiting_ = 0;
};

}  // namespace onnxc::codegen::gpu
