// Memory for heap tensors. Large blocks come back when their last tensor is gone, even one that the
// caller was given, so that a repeated run does not fault in fresh pages for its outputs.
#pragma once

#include <cstdint>
#include <memory>

#include "base/tensor/tensor.h"

namespace onnxc::runtime {

class Recycler {
 public:
  Recycler();

  // Of rank 1. Idle blocks give way to a new one, so the total stays within 8 MB of what was once
  // in use.
  Tensor allocate(DType dtype, int64_t elements);

  // Frees the blocks that have lain idle since the last call.
  void trim();

 private:
  struct Idle;
  std::shared_ptr<Idle> idle_;  // Tensors may outlive it, on any thread.
};

}  // namespace onnxc::runtime
