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
  int64_t offset = 0;  // A multiple of kBufferAlignment. They come in order of offset.
  int64_t bytes = 0;
  // Writes every byte, and keeps alive what it reads. Several may run at once.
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

// Where a kernel leaves a value of the graph. Only the debugging tools ask, so no file stores this.
struct ValuePlace {
  int32_t value = 0;  // In the graph that was lowered.
  plan::RegionId region = 0;
  int32_t step = 0;  // The value is whole once this step of the region has run.
  plan::Address address;
  DType dtype = DType::F32;
  std::vector<plan::ExpressionId> shape;
  std::vector<plan::ExpressionId> strides;  // In elements.
};

}  // namespace onnxc::runtime
