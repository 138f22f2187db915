#include "codegen/gpu/generators/kernel_builder.h"

#include <cstddef>
#include <utility>

namespace onnxc::codegen::gpu {

using loop::Expr;
using loop::Scalar;

Scalar index_type(Dim count) {
  constexpr int64_t kLargestNarrow = (int64_t{1} << 31) - (int64_t{1} << 24);
  return count.range().max <= kLargestNarrow ? Scalar::I32 : Scalar::I64;
}

KernelBuilder::KernelBuilder(const Gpu& gpu, Dim blocks, int threads, int resident_blocks)
    : Builder(true),
      gpu_(gpu),
      blocks_(blocks),
      launch_{.threads = threads, .resident_blocks = resident_blocks} {
  ONNXC_CHECK(threads > 0 && threads % kWarpSize == 0 && threads <= gpu.threads_per_block &&
              threads * resident_blocks <= gpu.threads_per_multiprocessor);
}

Expr KernelBuilder::block() {
  const Expr number = pure(loop::Opcode::BlockNumber, {Scalar::I32}, {});
  if (index_type(blocks_) == Scalar::I32) return number;
  return convert(number, Scalar::I64, loop::Opcode::ConvertUnsigned) + task_begin();
}

Expr KernelBuilder::reserve_shared(int64_t bytes) {
  constexpr int64_t kRowOfBanks = 128;
  const int64_t start = round_up(launch_.shared_bytes, kRowOfBanks);
  launch_.shared_bytes = start + bytes;
  ONNXC_CHECK(shared_bytes_left() >= 0);
  return advance(pure(loop::Opcode::SharedMemory, {Scalar::Shared}, {}), start);
}

Expr KernelBuilder::is_last_to_arrive(Expr counter, Expr blocks) {
  const Expr count = advance(advance(scratch(), offsetof(runtime::GpuScratch, counters)), counter,
                             sizeof(int32_t));
  const Expr last = convert(blocks, Scalar::I32) - 1;
  const Expr told = reserve_shared(sizeof(int32_t));
  barrier(*this);
  // The fences are cumulative: through the barriers they order the whole block's accesses.
  when(is_equal(thread(), 0), [&] {
    fence(*this);
    const Expr earlier = atomic(loop::AtomicOp::Add, count, i32(1));
    fence(*this);
    when(is_equal(earlier, last), [&] { store(count, i32(0)); });
    store(told, earlier);
  });
  barrier(*this);
  return is_equal(load({Scalar::I32}, told), last);
}

GeneratedKernel KernelBuilder::finish(std::string name, Dim operations) const {
  GeneratedKernel kernel = {std::move(name), function(), parameters(), blocks_, 0, operations};
  kernel.function.launch = launch_;
  return kernel;
}

}  // namespace onnxc::codegen::gpu
