// A loop builder for what one thread of a GPU does. It hands out the block's shared memory, and
// holds the kernel to the GPU's limits.
#pragma once

#include <string>

#include "base/target/target.h"
#include "codegen/fusion/fusion.h"
#include "codegen/loop/arithmetic.h"
#include "codegen/loop/gpu_operations.h"
#include "runtime/format/gpu_abi.h"

namespace onnxc::codegen::gpu {

using runtime::kWarpSize;

// The narrower of i32 and i64 that holds `count`, with room to step a few million past it.
loop::Scalar index_type(Dim count);

class KernelBuilder : public loop::Builder {
 public:
  // `threads` is a multiple of the warp's. `resident_blocks` limits the registers of each.
  KernelBuilder(const Gpu& gpu, Dim blocks, int threads, int resident_blocks = 1);

  int threads() const { return launch_.threads; }
  loop::Expr i32(int64_t value) { return integer({loop::Scalar::I32}, value); }
  loop::Expr index_as(loop::Scalar scalar, Dim dim) { return convert(index(dim), scalar); }
  loop::Expr parameter_as(loop::Scalar scalar, Dim dim) { return convert(parameter(dim), scalar); }

  // These three are i32.
  loop::Expr thread() { return pure(loop::Opcode::ThreadNumber, {loop::Scalar::I32}, {}); }
  loop::Expr lane() { return thread() & (kWarpSize - 1); }
  loop::Expr warp() { return quotient(thread(), kWarpSize); }
  loop::Expr block();  // Of the `index_type` of their number.

  loop::Expr reserve_shared(int64_t bytes);  // Aligned to 128 bytes, and not initialised.
  int64_t shared_bytes_left() const { return gpu_.shared_bytes_per_block - launch_.shared_bytes; }

  // For blocks that each leave a part of some result in global memory. All threads call it after
  // their stores. It is true in the last of the `blocks` that share the counter, which may then
  // read all parts. `counter` is below GpuScratch::kCounters.
  loop::Expr is_last_to_arrive(loop::Expr counter, loop::Expr blocks);

  GeneratedKernel finish(std::string name, Dim operations) const;

 private:
  const Gpu& gpu_;
  Dim blocks_;
  loop::Launch launch_;
};

}  // namespace onnxc::codegen::gpu
