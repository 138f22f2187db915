// Stacks one value from each iteration of a loop along a new first axis. Private to the runtime.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime/exec/allocators.h"
#include "runtime/exec/heap_value.h"

namespace onnxc::runtime {

class GpuCaller;

// From the first item that is on the GPU, the stack is there too.
class Stacker {
 public:
  Stacker(Recycler& recycler, GpuCaller* gpu, int64_t max_iterations)
      : recycler_(recycler), gpu_(gpu), max_iterations_(max_iterations) {}

  void append(const HeapValue& item);  // Throws Kind::ShapeMismatch if it differs from the first.

  bool empty() const { return count_ == 0; }
  Tensor finish() const;

 private:
  void check_fit(const HeapValue& item) const;
  void append_on_device(const Tensor& item);
  int64_t next_capacity() const;
  void grow();

  Recycler& recycler_;
  GpuCaller* gpu_;
  int64_t max_iterations_;
  int64_t count_ = 0;
  DType dtype_ = DType::F32;
  Extents extents_;  // Of an item.
  // Items of whole bytes are copied at once, so that the next iteration can reuse their memory.
  int64_t item_bytes_ = 0;
  int64_t capacity_ = 0;
  Tensor block_;
  std::vector<Tensor> others_;  // Strings, packed elements, or none at all.
};

}  // namespace onnxc::runtime
