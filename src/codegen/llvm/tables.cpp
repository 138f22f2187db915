// Tables that lie in a register.
#include "codegen/llvm/instructions.h"

namespace onnxc::codegen {

using loop::kTableLanes;
using loop::Scalar;

LLVMValueRef InstructionLowering::look_up(const loop::Instruction& instruction, LLVMValueRef table,
                                          LLVMValueRef numbers) const {
  const int lanes = instruction.type.lanes;
  LLVMTypeRef type = type_of(instruction.type);
  LLVMValueRef result = LLVMGetPoison(type);
  if (has("avx512f", kTableLanes) && lanes % kTableLanes == 0) {
    for (int first = 0; first < lanes; first += kTableLanes) {
      LLVMValueRef part = LLVMBuildShuffleVector(
          builder_, numbers, numbers, lane_sequence({Scalar::I32, kTableLanes}, first, 1), "");
      LLVMValueRef entries = intrinsic("llvm.x86.avx512.permvar.sf.512", {}, {table, part});
      result = lanes == kTableLanes ? entries
                                    : intrinsic("llvm.vector.insert", {type, LLVMTypeOf(entries)},
                                                {result, entries, index(first)});
    }
    return result;
  }
  numbers =
      LLVMBuildAnd(builder_, numbers,
                   constant({.type = {Scalar::I32, lanes}, .immediate = kTableLanes - 1}), "");
  if (lanes == 1) return LLVMBuildExtractElement(builder_, table, numbers, "");
  for (int lane = 0; lane < lanes; ++lane) {
    LLVMValueRef number = LLVMBuildExtractElement(builder_, numbers, index(lane), "");
    result = LLVMBuildInsertElement(
        builder_, result, LLVMBuildExtractElement(builder_, table, number, ""), index(lane), "");
  }
  return result;
}

}  // namespace onnxc::codegen
