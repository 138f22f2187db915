// Rounds floats to bytes. x86 narrows four vectors into one in four instructions, which saturate.
#include <algorithm>
#include <bit>

#include "codegen/llvm/instructions.h"

namespace onnxc::codegen {
namespace {

using loop::Scalar;

constexpr int kVectorsPerPack = 4;
constexpr int kWordsPerBlock = 4;  // Packs work within blocks of 128 bits.
constexpr double kLargestByte = 255;

}  // namespace

LLVMValueRef InstructionLowering::join(LLVMValueRef low, LLVMValueRef high) const {
  const auto lanes = static_cast<int>(2 * LLVMGetVectorSize(LLVMTypeOf(low)));
  return LLVMBuildShuffleVector(builder_, low, high, lane_sequence({Scalar::I32, lanes}, 0, 1), "");
}

// One, two or four vectors, none of which exceeds 255 less the zero point.
LLVMValueRef InstructionLowering::pack(std::span<const LLVMValueRef> floats,
                                       int64_t zero_point) const {
  const int lanes = target_.vector_bytes / 4;
  const bool wide = lanes == 16;
  LLVMTypeRef words = type_of({Scalar::I32, lanes});
  // NaN, and all that is too low, become the least integer.
  const auto rounded = [&](size_t i) {
    LLVMValueRef x = floats[i % floats.size()];
    if (!wide) return intrinsic("llvm.x86.avx.cvt.ps2dq.256", {}, {x});
    constexpr int64_t kCurrentRounding = 4;
    return intrinsic("llvm.x86.avx512.mask.cvtps2dq.512", {},
                     {x, LLVMConstNull(words), LLVMConstAllOnes(type_of({Scalar::I16})),
                      constant({.type = {Scalar::I32}, .immediate = kCurrentRounding})});
  };
  const auto halves = [&](size_t first) {
    LLVMValueRef low = rounded(first);
    LLVMValueRef packed =
        intrinsic(wide ? "llvm.x86.avx512.packssdw.512" : "llvm.x86.avx2.packssdw", {},
                  {low, rounded(first + 1)});
    return LLVMBuildAdd(builder_, packed,
                        constant({.type = {Scalar::I16, 2 * lanes}, .immediate = zero_point}), "");
  };
  LLVMValueRef low = halves(0);
  LLVMValueRef bytes = intrinsic(wide ? "llvm.x86.avx512.packuswb.512" : "llvm.x86.avx2.packuswb",
                                 {}, {low, floats.size() > 2 ? halves(2) : low});
  std::vector<LLVMValueRef> order;
  for (int vector = 0; vector < std::ssize(floats); ++vector)
    for (int word = vector; word < lanes; word += kWordsPerBlock)
      order.push_back(constant({.type = {Scalar::I32}, .immediate = word}));
  LLVMValueRef mixed = LLVMBuildBitCast(builder_, bytes, words, "");
  return LLVMBuildBitCast(builder_,
                          LLVMBuildShuffleVector(builder_, mixed, mixed,
                                                 LLVMConstVector(order.data(), order.size()), ""),
                          type_of({Scalar::I8, lanes * static_cast<int>(floats.size())}), "");
}

LLVMValueRef InstructionLowering::round_to_bytes(const loop::Instruction& instruction,
                                                 LLVMValueRef x) const {
  const int count = instruction.type.lanes;
  const int lanes = target_.vector_bytes / 4;
  const auto zero_point = static_cast<double>(instruction.immediate);
  const loop::Type floats = {Scalar::F32, count};
  const auto number = [&](double value) {
    return constant({.type = floats, .immediate = std::bit_cast<int64_t>(value)});
  };
  const auto compute = [&](loop::Opcode opcode, LLVMValueRef a, LLVMValueRef b = nullptr) {
    return lower({.opcode = opcode, .type = floats}, {a, b}, Scalar::F32);
  };
  x = compute(loop::Opcode::Min, x, number(kLargestByte - zero_point));
  if (!has("avx2", lanes) || count < lanes || !std::has_single_bit(static_cast<unsigned>(count))) {
    x = compute(loop::Opcode::Round, compute(loop::Opcode::Max, number(-zero_point), x));
    LLVMValueRef words = LLVMBuildFPToSI(builder_, x, type_of({Scalar::I32, count}), "");
    return LLVMBuildAdd(builder_, LLVMBuildTrunc(builder_, words, type_of(instruction.type), ""),
                        constant({.type = instruction.type,
                                  .immediate = static_cast<int8_t>(instruction.immediate)}),
                        "");
  }
  std::vector<LLVMValueRef> vectors;
  for (int first = 0; first < count; first += lanes)
    vectors.push_back(
        LLVMBuildShuffleVector(builder_, x, x, lane_sequence({Scalar::I32, lanes}, first, 1), ""));
  std::vector<LLVMValueRef> parts;
  const size_t each = std::min<size_t>(vectors.size(), kVectorsPerPack);
  for (size_t first = 0; first < vectors.size(); first += each)
    parts.push_back(pack(std::span(vectors).subspan(first, each), instruction.immediate));
  for (size_t i = 0; i + 1 < parts.size(); i += 2) parts.push_back(join(parts[i], parts[i + 1]));
  return parts.back();
}

}  // namespace onnxc::codegen
