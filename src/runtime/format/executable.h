// A compiled program before it is written or loaded.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "runtime/format/plan.h"

namespace onnxc::runtime {

// Weights are made one at a time, straight into their place, so that none is held twice.
struct LazyConstant {
  int64_t offset = 0;  // A multiple of kBufferAlignment. Recipes are in order of offset.
  int64_t bytes = 0;
  // Writes every byte. It keeps alive what it reads, and recipes may run on several threads at
  // once.
  std::function<void(std::span<std::byte>)> fill;
};

struct Executable {
  plan::Plan plan;
  std::vector<std::byte> code;  // Position-independent; to be placed at a multiple of 4096.
  std::vector<LazyConstant> weights;

  int64_t weights_bytes() const {
    return weights.empty() ? 0 : weights.back().offset + weights.back().bytes;
  }
};

}  // namespace onnxc::runtime
