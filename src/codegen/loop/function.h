// The loop IR: one kernel as structured SSA with explicit vectors.
//
// It is already in the form in which it should run. LLVM only selects instructions and allocates
// registers, so hoisting, unrolling and tiling all happen before it sees anything.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace onnxc::codegen::loop {

// Integers have no sign: the opcodes do. A Bit lives in registers only. Shared is a pointer into
// the memory of a GPU's block. A Tile is one of AMX's registers.
enum class Scalar : uint8_t { Void, Bit, I8, I16, I32, I64, F16, F32, F64, Tile, Pointer, Shared };

constexpr bool is_float(Scalar scalar) {
  return scalar == Scalar::F16 || scalar == Scalar::F32 || scalar == Scalar::F64;
}

constexpr int bit_width(Scalar scalar) {
  switch (scalar) {
    case Scalar::Void:
      return 0;
    case Scalar::Bit:
      return 1;
    case Scalar::I8:
      return 8;
    case Scalar::I16:
    case Scalar::F16:
      return 16;
    case Scalar::I32:
    case Scalar::F32:
    case Scalar::Shared:
      return 32;
    case Scalar::I64:
    case Scalar::F64:
    case Scalar::Pointer:
      return 64;
    case Scalar::Tile:
      return 8192;
  }
  return 0;
}

struct Type {
  Scalar scalar = Scalar::Void;
  int lanes = 1;
  auto operator<=>(const Type&) const = default;
};

enum class Opcode : uint8_t {
  // Without operands. The immediate is a constant's value (a double's bits, for floats), or the
  // number of a buffer or a parameter.
  Constant,
  LaneNumbers,
  Buffer,
  Parameter,
  Scratch,
  TaskBegin,
  TaskEnd,
  // On a GPU, where a function is what one thread does. TaskBegin is the launch's first block.
  ThreadNumber,  // In its block.
  BlockNumber,   // In its launch.
  StepNumber,
  SharedMemory,

  // On floats or signed integers, unless the name says otherwise. Min and Max give their first
  // operand if either is NaN.
  Add,
  Subtract,
  Multiply,
  Divide,
  DivideUnsigned,
  Min,
  MinUnsigned,
  Max,
  MaxUnsigned,
  And,
  Or,
  Xor,
  ShiftLeft,
  ShiftRight,
  ShiftRightUnsigned,
  Negate,
  Abs,
  Sqrt,
  Floor,
  Ceil,
  Round,
  MultiplyAdd,
  Equal,
  NotEqual,
  Less,
  LessUnsigned,
  LessOrEqual,
  LessOrEqualUnsigned,
  Select,

  // (a, b, sum): the sum plus, for each 32-bit lane, the products of the parts of a and b. Exact.
  DotPairs,        // i16 by i16
  DotMixedBytes,   // u8 by i8
  DotSignedBytes,  // i8 by i8
  DotBf16,         // The sum is an f32. It need not be exact, and denormals may count as zero.
  // These two start from 0, and only SettleShortSum makes an i32 of their sum.
  DotNibbles,   // Bytes below 16 by i8, at most eight times over.
  DotShortSum,  // u8 by i8. For each half of a lane, every partial sum must fit an i16.
  SettleShortSum,

  // A float outside the integer's range gives some value, unless the conversion saturates.
  Convert,
  ConvertUnsigned,
  ConvertSaturating,
  ConvertSaturatingUnsigned,
  Bitcast,
  RoundToBytes,  // On a CPU: see `round_to_bytes`.
  RoundToTf32,   // On a GPU: the bits of an f32 with 10 of mantissa. Halves go away from zero.
  RoundToBf16,   // The bits of the nearest bfloat16. On a CPU a denormal may become zero.
  RoughExp2,     // On a GPU: see `rough_exp2`.

  Splat,
  Extract,  // (vector): the lane in the immediate.
  Insert,   // (vector, scalar)
  Part,     // (vector): as many lanes as its own type has, from the one in the immediate.
  Join,     // (a, b): the lanes of a, and then those of b.
  // (a, b): every other block of as many lanes as the immediate, from a and b in turn. The first
  // takes the even blocks, and the second the odd ones.
  ZipEven,
  ZipOdd,
  Permute,     // (a, b, numbers): see `permute`.
  LookUp,      // (table, numbers): on a CPU, see `look_up`.
  Advance,     // (pointer, count): count times the immediate, in bytes, further on.
  CallImport,  // (f64, f64): the Import in the immediate.

  // From here on, instructions stay where they are put.
  Load,      // (pointer, mask?) at the byte offset in the immediate. Masked lanes are zero.
  Store,     // (pointer, value, mask?) likewise.
  Prefetch,  // (pointer) likewise, into the second-level cache. Never faults.
  // On a CPU: see codegen/loop/matrices.h, for MatrixMultiply too.
  ZeroTile,
  LoadTile,   // (pointer): its rows lie as many bytes apart as the immediate.
  StoreTile,  // (pointer, tile) likewise.
  // On a GPU: see codegen/loop/gpu_operations.h.
  Barrier,
  WarpBarrier,
  Shuffle,    // (value, lane): the ShuffleMode in the immediate.
  CopyAsync,  // (shared, global, bytes to read?): as many bytes as the immediate.
  CommitCopies,
  WaitForCopies,   // Until no more groups than the immediate are pending.
  LoadMatrices,    // (shared): one for each lane of its type; transposed if the immediate is 1.
  MatrixMultiply,  // (a, b, sum): the MatrixType in the immediate.
  Atomic,          // (pointer, value, expected?): the AtomicOp in the immediate.
  Fence,

  Variable,  // (first value)
  Get,       // (variable)
  Set,       // (variable, value)
  // (begin, end, next): its value is the counter, and `next` is computed by its block. The
  // immediate is 1 if it is known to run at least once.
  Loop,
  If,      // (condition): runs its block, or else the block after that.
  Return,  // The status in the immediate.
};

inline constexpr int kTableLanes = 16;

enum class ShuffleMode : uint8_t { From, Xor, Up };
enum class AtomicOp : uint8_t { Add, Min, Max, CompareAndSwap };
// The operands of a matrix product. A warp's has 16 rows, 8 columns, and a depth of 32 bytes.
enum class MatrixType : uint8_t { Tf32, F16, Bf16, MixedBytes, SignedBytes };

using InstructionId = int32_t;
inline constexpr InstructionId kAbsent = -1;

struct Instruction {
  Opcode opcode = Opcode::Constant;
  Type type;
  std::array<InstructionId, 3> operands = {kAbsent, kAbsent, kAbsent};
  int64_t immediate = 0;
  int32_t block = kAbsent;
  auto operator<=>(const Instruction&) const = default;
};

// How a GPU runs a function.
struct Launch {
  int threads = 0;          // In a block; 0 for a CPU's function.
  int resident_blocks = 1;  // Its registers must leave room for this many on a multiprocessor.
  int64_t shared_bytes = 0;
  int buffers = 0;
  int parameters = 0;
  auto operator<=>(const Launch&) const = default;
};

// Has the signature of a KernelFunction, or that of gpu_abi.h. Equal functions are compiled once.
struct Function {
  std::vector<Instruction> instructions;
  std::vector<std::vector<InstructionId>> blocks;  // The first is the body.
  Launch launch;
  auto operator<=>(const Function&) const = default;
};

}  // namespace onnxc::codegen::loop
