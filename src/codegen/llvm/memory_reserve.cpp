#include "codegen/llvm/memory_reserve.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>

#include "base/support/diagnostic.h"
#include "base/support/memory.h"

namespace onnxc::codegen {
namespace {

// Three times what LLVM 22 was seen to take for any kernel, its own start included.
constexpr int64_t kBytesForAnyFunction = int64_t{12} << 20;
constexpr int64_t kBytesForAnInstruction = int64_t{8} << 10;
constexpr int64_t kArenaBytes = int64_t{128} << 20;  // For each thread, glibc maps twice 64 MB.

std::atomic<int64_t> promised = 0;  // To all threads of the process.
std::atomic<bool> retired = false;

int64_t bytes_for(const loop::Function& function) {
  return kBytesForAnyFunction + (std::ssize(function.instructions) * kBytesForAnInstruction);
}

void refuse_if_retired() {
  if (!retired) return;
  throw Error({.kind = Kind::OutOfMemory,
               .message = "LLVM has run out of memory in this process, and cannot be used again",
               .advice = "Start a new process. This one can still load programs, and compile with "
                         "optimize=0."});
}

}  // namespace

MemoryReserve::MemoryReserve(const loop::Function& function)
    : bytes_(bytes_for(function)), claim_(bytes_) {
  refuse_if_retired();
  promised += bytes_;
  if (has_room_for(promised)) return;
  promised -= bytes_;
  throw Error({.kind = Kind::OutOfMemory,
               .message = fmt::format("generating code needs {} MiB of free memory", bytes_ >> 20),
               .advice = "Let the process have more."});
}

MemoryReserve::~MemoryReserve() { promised -= bytes_; }

int threads_that_fit(std::span<const loop::Function> functions, int wanted) {
  int64_t most = 0;
  for (const loop::Function& function : functions) most = std::max(most, bytes_for(function));
  const auto fit = [&](int threads) {
    const int64_t for_workers = (threads - 1) * (thread_stack_bytes() + kArenaBytes);
    return threads * most < memory_left() &&
           has_room_for(promised + (threads * most) + for_workers);
  };
  while (wanted > 1 && !fit(wanted)) wanted /= 2;
  return std::max(wanted, 1);
}

void retire_llvm() noexcept { retired = true; }

}  // namespace onnxc::codegen
