// Keeps LLVM from running out of memory.
//
// LLVM is built without exceptions. One that is thrown through it leaves its locks held and its
// objects half made, so that the next compile would hang or crash. So memory is made sure of before
// LLVM is entered, where running out is an ordinary error.
#pragma once

#include <cstdint>
#include <span>

#include "base/support/memory.h"
#include "codegen/loop/function.h"

namespace onnxc::codegen {

// Lives while LLVM works on a function.
class MemoryReserve {
 public:
  explicit MemoryReserve(const loop::Function& function);  // Throws Kind::OutOfMemory.
  MemoryReserve(const MemoryReserve&) = delete;
  MemoryReserve& operator=(const MemoryReserve&) = delete;
  ~MemoryReserve();

 private:
  int64_t bytes_;
  MemoryClaim claim_;
};

// How many threads, from 1 to `wanted`, have room to compile these at once.
int threads_that_fit(std::span<const loop::Function> functions, int wanted);

// An allocation has failed inside LLVM after all, as when another thread took the room. From now on
// every MemoryReserve is refused.
void retire_llvm() noexcept;

}  // namespace onnxc::codegen
