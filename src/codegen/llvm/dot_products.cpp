// Dot products: the target's instruction where it has one of the right width, else plain
// arithmetic.
#include <algorithm>

#include "base/support/diagnostic.h"
#include "codegen/llvm/instructions.h"

namespace onnxc::codegen {

using loop::Opcode;
using loop::Scalar;

bool InstructionLowering::has(std::string_view feature, int lanes) const {
  return lanes * 4 == target_.vector_bytes && std::ranges::count(target_.features, feature) != 0;
}

LLVMValueRef InstructionLowering::round_to_bf16(LLVMValueRef x, int lanes) const {
  LLVMTypeRef halves = type_of({Scalar::I16, lanes});
  const int native = static_cast<int>(target_.vector_bytes / 4);
  if (lanes >= native && (has("avx512bf16", native) || has("bf16", native))) {
    LLVMTypeRef narrow = LLVMVectorType(LLVMBFloatTypeInContext(context_), lanes);
    return LLVMBuildBitCast(builder_, LLVMBuildFPTrunc(builder_, x, narrow, ""), halves, "");
  }
  const auto with = [&](LLVMOpcode opcode, LLVMValueRef a, int64_t number) {
    return LLVMBuildBinOp(builder_, opcode, a,
                          constant({.type = {Scalar::I32, lanes}, .immediate = number}), "");
  };
  LLVMValueRef bits = LLVMBuildBitCast(builder_, x, type_of({Scalar::I32, lanes}), "");
  LLVMValueRef to_even = LLVMBuildAdd(builder_, with(LLVMAdd, bits, 0x7fff),
                                      with(LLVMAnd, with(LLVMLShr, bits, 16), 1), "");
  LLVMValueRef rounded = LLVMBuildSelect(builder_, LLVMBuildFCmp(builder_, LLVMRealUNO, x, x, ""),
                                         with(LLVMOr, bits, 0x400000), to_even, "");
  return LLVMBuildTrunc(builder_, with(LLVMLShr, rounded, 16), halves, "");
}

LLVMValueRef InstructionLowering::portable_dot(const loop::Instruction& instruction,
                                               const Operands& operands) const {
  const int lanes = instruction.type.lanes;
  const Opcode opcode = instruction.opcode;
  const int parts = opcode == Opcode::DotPairs || opcode == Opcode::DotBf16 ? 2 : 4;
  LLVMTypeRef words = type_of({Scalar::I32, lanes});
  LLVMTypeRef pieces = type_of({parts == 2 ? Scalar::I16 : Scalar::I8, lanes * parts});
  const auto part_of = [&](LLVMValueRef word, int part, bool is_signed) {
    LLVMValueRef split = LLVMBuildBitCast(builder_, word, pieces, "");
    LLVMValueRef chosen = LLVMBuildShuffleVector(
        builder_, split, split, lane_sequence({Scalar::I32, lanes}, part, parts), "");
    LLVMValueRef wide = LLVMBuildIntCast2(builder_, chosen, words, is_signed ? 1 : 0, "");
    if (opcode != Opcode::DotBf16) return wide;
    LLVMValueRef bits =
        LLVMBuildShl(builder_, wide, constant({.type = {Scalar::I32, lanes}, .immediate = 16}), "");
    return LLVMBuildBitCast(builder_, bits, type_of(instruction.type), "");
  };
  const bool is_mixed = opcode == Opcode::DotMixedBytes || opcode == Opcode::DotShortSum;
  LLVMValueRef sum = operands[2];
  for (int part = 0; part < parts; ++part) {
    LLVMValueRef a = part_of(operands[0], part, !is_mixed);
    LLVMValueRef b = part_of(operands[1], part, true);
    sum = opcode == Opcode::DotBf16
              ? intrinsic("llvm.fma", {LLVMTypeOf(sum)}, {a, b, sum})
              : LLVMBuildAdd(builder_, sum, LLVMBuildMul(builder_, a, b, ""), "");
  }
  return sum;
}

LLVMValueRef InstructionLowering::dot(const loop::Instruction& instruction,
                                      const Operands& operands) const {
  const int lanes = instruction.type.lanes;
  const Opcode opcode = instruction.opcode;
  const bool wide = lanes == 16;
  const bool vnni = has("avx512vnni", lanes) || has("avxvnni", lanes);
  LLVMValueRef sum = operands[2];
  LLVMTypeRef words = type_of(instruction.type);
  LLVMTypeRef halves = type_of({Scalar::I16, lanes * 2});
  LLVMTypeRef bytes = type_of({Scalar::I8, lanes * 4});
  const auto as = [&](LLVMTypeRef type, int operand) {
    return LLVMBuildBitCast(builder_, operands.at(operand), type, "");
  };
  const auto add_pairs = [&](LLVMValueRef a, LLVMValueRef b) {
    return intrinsic(wide ? "llvm.x86.avx512.pmaddw.d.512" : "llvm.x86.avx2.pmadd.wd", {}, {a, b});
  };
  // Without VNNI, x86 keeps short sums in the two halves of each word.
  const bool is_short = opcode == Opcode::DotNibbles || opcode == Opcode::DotShortSum;
  const bool sums_halves = has("avx2", lanes) && !vnni;

  if (opcode == Opcode::SettleShortSum)
    return sums_halves ? add_pairs(as(halves, 0),
                                   constant({.type = {Scalar::I16, lanes * 2}, .immediate = 1}))
                       : operands[0];
  if (is_short && sums_halves) {
    LLVMValueRef products =
        intrinsic(wide ? "llvm.x86.avx512.pmaddubs.w.512" : "llvm.x86.avx2.pmadd.ub.sw", {},
                  {as(bytes, 0), as(bytes, 1)});
    return LLVMBuildBitCast(builder_, LLVMBuildAdd(builder_, as(halves, 2), products, ""), words,
                            "");
  }
  if (opcode == Opcode::DotMixedBytes && sums_halves) {
    LLVMValueRef eight = constant({.type = {Scalar::I16, lanes * 2}, .immediate = 8});
    const auto add_high_bytes = [&](LLVMValueRef a, LLVMValueRef b) {
      LLVMValueRef products =
          add_pairs(LLVMBuildLShr(builder_, a, eight, ""), LLVMBuildAShr(builder_, b, eight, ""));
      sum = LLVMBuildAdd(builder_, sum, products, "");
    };
    add_high_bytes(as(halves, 0), as(halves, 1));
    add_high_bytes(LLVMBuildShl(builder_, as(halves, 0), eight, ""),
                   LLVMBuildShl(builder_, as(halves, 1), eight, ""));
    return sum;
  }
  if ((opcode == Opcode::DotMixedBytes || is_short) && vnni)
    return intrinsic(wide ? "llvm.x86.avx512.vpdpbusd.512" : "llvm.x86.avx512.vpdpbusd.256", {},
                     {sum, as(bytes, 0), as(bytes, 1)});
  if ((opcode == Opcode::DotSignedBytes || opcode == Opcode::DotNibbles) && has("dotprod", lanes))
    return intrinsic("llvm.aarch64.neon.sdot", {words, bytes}, {sum, as(bytes, 0), as(bytes, 1)});
  if (opcode == Opcode::DotMixedBytes && has("i8mm", lanes))
    return intrinsic("llvm.aarch64.neon.usdot", {words, bytes}, {sum, as(bytes, 0), as(bytes, 1)});
  // With VNNI, LLVM makes this one instruction.
  if (opcode == Opcode::DotPairs && has("avx2", lanes))
    return LLVMBuildAdd(builder_, sum, add_pairs(as(halves, 0), as(halves, 1)), "");
  LLVMTypeRef floats = LLVMVectorType(LLVMBFloatTypeInContext(context_), lanes * 2);
  if (opcode == Opcode::DotBf16 && has("avx512bf16", lanes))
    return intrinsic("llvm.x86.avx512bf16.dpbf16ps.512", {}, {sum, as(floats, 0), as(floats, 1)});
  if (opcode == Opcode::DotBf16 && has("bf16", lanes))
    return intrinsic("llvm.aarch64.neon.bfdot", {words, floats},
                     {sum, as(floats, 0), as(floats, 1)});
  return portable_dot(instruction, operands);
}

}  // namespace onnxc::codegen
