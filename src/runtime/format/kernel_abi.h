// What generated code and the runtime agree on. Stored programs rely on all of it: add, never
// change.
#pragma once

#include <cstdint>

namespace onnxc::runtime {

// Functions of the C library that kernels call through a table, since they link to nothing.
enum class Import : uint8_t {
  Exp,
  Expm1,
  Log,
  Log1p,
  Tanh,
  Erf,
  Sin,
  Cos,
  Tan,
  Asin,
  Acos,
  Atan,
  Sinh,
  Cosh,
  Asinh,
  Acosh,
  Atanh,
  Pow,
  Fmod,
};
inline constexpr int kImportCount = static_cast<int>(Import::Fmod) + 1;
using ImportFunction = double (*)(double, double);  // Those of one argument ignore the second.

// The start of each thread's scratch memory. A kernel that meets a bad index leaves it here.
struct KernelTrap {
  int64_t index;
  int64_t extent;
};
// A thread may run a step's tasks in several calls, and its scratch memory lasts from one to the
// next. The i64 at this offset is 0 for the first, so that a kernel can note what lies there.
inline constexpr int64_t kScratchNoteOffset = sizeof(KernelTrap);
// The runtime leaves the i64 at this offset alone, so kernels can keep a hint there that only speed
// depends on.
inline constexpr int64_t kScratchHintOffset = 32;
inline constexpr int64_t kScratchHeaderBytes = 64;

// Scratch memory, weights and the buffers that the runtime allocates start at a multiple of this.
inline constexpr int64_t kBufferAlignment = 64;

// Runs tasks [begin, end). Returns 0, or one more than the number of the index check that failed.
using KernelFunction = int32_t (*)(void* const* buffers, const int64_t* parameters, void* scratch,
                                   int64_t begin, int64_t end, const ImportFunction* imports);

}  // namespace onnxc::runtime
