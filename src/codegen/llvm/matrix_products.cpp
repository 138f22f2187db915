// The operations of codegen/loop/matrices.h: the target's instructions, or else dot products.
//
// LLVM allocates AMX's registers. It configures them when a kernel starts and after each call that
// it makes, and releases them when it returns, so a kernel relies on no state of its thread.
// Without AMX, a tile is a pointer to the stack.
#include <array>

#include "base/support/diagnostic.h"
#include "codegen/llvm/instructions.h"
#include "codegen/loop/matrices.h"

namespace onnxc::codegen {
namespace {

using loop::kTileRowBytes;
using loop::kTileRows;
using loop::MatrixType;
using loop::Opcode;
using loop::Scalar;

constexpr int64_t kWordBytes = 4;
constexpr int kTileWords = kTileRowBytes / kWordBytes;
constexpr loop::Type kTileRow = {Scalar::I32, kTileWords};

struct Product {
  Opcode dot;
  Scalar sum;
  const char* amx;
  const char* arm;
};

Product product_of(const loop::Instruction& instruction) {
  switch (static_cast<MatrixType>(instruction.immediate)) {
    case MatrixType::MixedBytes:
      return {Opcode::DotMixedBytes, Scalar::I32, "llvm.x86.tdpbusd.internal",
              "llvm.aarch64.neon.usmmla"};
    case MatrixType::SignedBytes:
      return {Opcode::DotSignedBytes, Scalar::I32, "llvm.x86.tdpbssd.internal",
              "llvm.aarch64.neon.smmla"};
    case MatrixType::Bf16:
      return {Opcode::DotBf16, Scalar::F32, "llvm.x86.tdpbf16ps.internal",
              "llvm.aarch64.neon.bfmmla"};
    case MatrixType::Tf32:
    case MatrixType::F16:
      break;
  }
  ONNXC_UNREACHABLE();
}

}  // namespace

LLVMTypeRef InstructionLowering::tile_type() const {
  return has_amx() ? LLVMX86AMXTypeInContext(context_) : type_of({Scalar::Pointer});
}

LLVMValueRef InstructionLowering::matrix_operation(const loop::Instruction& instruction,
                                                   const Operands& operands) const {
  if (instruction.opcode == Opcode::MatrixMultiply && instruction.type.scalar != Scalar::Tile)
    return multiply_two_rows(instruction, operands);
  if (!has_amx()) return portable_tile_operation(instruction, operands);

  LLVMValueRef rows = constant({.type = {Scalar::I16}, .immediate = kTileRows});
  LLVMValueRef bytes = constant({.type = {Scalar::I16}, .immediate = kTileRowBytes});
  const auto [a, b, c] = operands;
  if (instruction.opcode == Opcode::ZeroTile)
    return intrinsic("llvm.x86.tilezero.internal", {}, {rows, bytes});
  if (instruction.opcode == Opcode::MatrixMultiply)
    return intrinsic(product_of(instruction).amx, {}, {rows, bytes, bytes, c, a, b});
  LLVMValueRef stride = index(instruction.immediate);
  return instruction.opcode == Opcode::LoadTile
             ? intrinsic("llvm.x86.tileloadd64.internal", {}, {rows, bytes, a, stride})
             : intrinsic("llvm.x86.tilestored64.internal", {}, {rows, bytes, a, stride, b});
}

LLVMValueRef InstructionLowering::multiply_two_rows(const loop::Instruction& instruction,
                                                    const Operands& operands) const {
  const Product product = product_of(instruction);
  const bool is_float = product.sum == Scalar::F32;
  LLVMValueRef sum = operands[2];
  if (has(is_float ? "bf16" : "i8mm", instruction.type.lanes)) {
    LLVMTypeRef parts =
        is_float ? LLVMVectorType(LLVMBFloatTypeInContext(context_), 8) : type_of({Scalar::I8, 16});
    return intrinsic(product.arm,
                     is_float ? std::vector<LLVMTypeRef>() : std::vector{LLVMTypeOf(sum), parts},
                     {sum, LLVMBuildBitCast(builder_, operands[0], parts, ""),
                      LLVMBuildBitCast(builder_, operands[1], parts, "")});
  }
  const auto pick = [&](LLVMValueRef words, const std::array<int, 4>& lanes) {
    std::vector<LLVMValueRef> order;
    for (const int lane : lanes)
      order.push_back(constant({.type = {Scalar::I32}, .immediate = lane}));
    return LLVMBuildShuffleVector(builder_, words, words,
                                  LLVMConstVector(order.data(), order.size()), "");
  };
  for (int k = 0; k < 2; ++k)
    sum = dot(
        {.opcode = product.dot, .type = instruction.type},
        {pick(operands[0], {k, k, k + 2, k + 2}), pick(operands[1], {k, k + 2, k, k + 2}), sum});
  return sum;
}

LLVMValueRef InstructionLowering::portable_tile_operation(const loop::Instruction& instruction,
                                                          const Operands& operands) const {
  const auto at = [&](LLVMValueRef start, LLVMValueRef count, int64_t stride) {
    return displaced(start, LLVMBuildMul(builder_, count, index(stride), ""));
  };
  const auto read = [&](loop::Type type, LLVMValueRef place) {
    return load({.type = type}, {place});
  };
  if (instruction.opcode == Opcode::MatrixMultiply) {
    const Product product = product_of(instruction);
    const loop::Type sums = {product.sum, kTileWords};
    repeat(kTileRows, [&](LLVMValueRef row) {
      LLVMValueRef place = at(operands[2], row, kTileRowBytes);
      repeat(kTileWords, [&](LLVMValueRef k) {
        LLVMValueRef word =
            read({Scalar::I32}, at(at(operands[0], row, kTileRowBytes), k, kWordBytes));
        LLVMValueRef left = lower({.opcode = Opcode::Splat, .type = kTileRow}, {word}, Scalar::I32);
        LLVMValueRef right = read(kTileRow, at(operands[1], k, kTileRowBytes));
        store({}, {place,
                   dot({.opcode = product.dot, .type = sums}, {left, right, read(sums, place)})});
      });
    });
    return operands[2];
  }
  LLVMValueRef tile = instruction.opcode == Opcode::StoreTile ? operands[1] : tile_on_stack();
  repeat(kTileRows, [&](LLVMValueRef row) {
    LLVMValueRef inside = at(tile, row, kTileRowBytes);
    if (instruction.opcode == Opcode::ZeroTile) {
      store({}, {inside, LLVMConstNull(type_of(kTileRow))});
    } else if (instruction.opcode == Opcode::LoadTile) {
      store({}, {inside, read(kTileRow, at(operands[0], row, instruction.immediate))});
    } else {
      store({}, {at(operands[0], row, instruction.immediate), read(kTileRow, inside)});
    }
  });
  return tile;
}

LLVMValueRef InstructionLowering::tile_on_stack() const {
  LLVMBasicBlockRef here = LLVMGetInsertBlock(builder_);
  LLVMBasicBlockRef entry = LLVMGetEntryBasicBlock(function_);
  LLVMPositionBuilder(builder_, entry, LLVMGetFirstInstruction(entry));
  LLVMValueRef tile = LLVMBuildAlloca(builder_, LLVMArrayType2(type_of(kTileRow), kTileRows), "");
  LLVMPositionBuilderAtEnd(builder_, here);
  return tile;
}

void InstructionLowering::repeat(int64_t count,
                                 const std::function<void(LLVMValueRef)>& body) const {
  std::array<LLVMBasicBlockRef, 2> sources = {LLVMGetInsertBlock(builder_)};
  std::array<LLVMValueRef, 2> values = {index(0)};
  LLVMBasicBlockRef top = LLVMAppendBasicBlockInContext(context_, function_, "");
  LLVMBuildBr(builder_, top);
  LLVMPositionBuilderAtEnd(builder_, top);
  LLVMValueRef counter = LLVMBuildPhi(builder_, LLVMTypeOf(values[0]), "");
  body(counter);
  values[1] = LLVMBuildAdd(builder_, counter, index(1), "");
  sources[1] = LLVMGetInsertBlock(builder_);
  LLVMAddIncoming(counter, values.data(), sources.data(), 2);
  LLVMBasicBlockRef after = LLVMAppendBasicBlockInContext(context_, function_, "");
  LLVMBuildCondBr(builder_, LLVMBuildICmp(builder_, LLVMIntSLT, values[1], index(count), ""), top,
                  after);
  LLVMPositionBuilderAtEnd(builder_, after);
}

}  // namespace onnxc::codegen
