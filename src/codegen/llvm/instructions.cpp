#include "codegen/llvm/instructions.h"

#include <bit>
#include <vector>

#include "base/support/diagnostic.h"

namespace onnxc::codegen {
namespace {

using loop::Opcode;
using loop::Scalar;

// The arguments of a KernelFunction.
enum Argument : uint8_t { kBuffers, kParameters, kScratch, kBegin, kEnd, kImports };

// NVPTX's address spaces.
constexpr unsigned kGlobalSpace = 1;
constexpr unsigned kSharedSpace = 3;

LLVMValueRef unaligned(LLVMValueRef access) {
  LLVMSetAlignment(access, 1);
  return access;
}

}  // namespace

InstructionLowering::InstructionLowering(LLVMModuleRef module, const Target& target)
    : target_(target),
      module_(module),
      context_(LLVMGetModuleContext(module)),
      owned_builder_(LLVMCreateBuilderInContext(context_), LLVMDisposeBuilder),
      builder_(owned_builder_.get()) {}

InstructionLowering::InstructionLowering(LLVMModuleRef module, const std::string& name,
                                         const Target& target)
    : InstructionLowering(module, target) {
  LLVMTypeRef pointer = type_of({Scalar::Pointer});
  LLVMTypeRef count = type_of({Scalar::I64});
  std::array arguments = {pointer, pointer, pointer, count, count, pointer};
  add_function(name, type_of({Scalar::I32}), arguments);
}

void InstructionLowering::add_function(const std::string& name, LLVMTypeRef result,
                                       std::span<LLVMTypeRef> arguments) {
  function_ = LLVMAddFunction(module_, name.c_str(),
                              LLVMFunctionType(result, arguments.data(), arguments.size(), 0));
  LLVMAddAttributeAtIndex(function_, LLVMAttributeFunctionIndex, attribute("nounwind"));
}

LLVMAttributeRef InstructionLowering::attribute(std::string_view name) const {
  const unsigned kind = LLVMGetEnumAttributeKindForName(name.data(), name.size());
  return LLVMCreateEnumAttribute(context_, kind, 0);
}

void InstructionLowering::build_return(int64_t status) const {
  LLVMBuildRet(builder_, LLVMConstInt(type_of({Scalar::I32}), status, 0));
}

LLVMTypeRef InstructionLowering::type_of(loop::Type type) const {
  if (type.lanes > 1) return LLVMVectorType(type_of({type.scalar}), type.lanes);
  switch (type.scalar) {
    case Scalar::Void:
      return LLVMVoidTypeInContext(context_);
    case Scalar::F16:
      return LLVMHalfTypeInContext(context_);
    case Scalar::F32:
      return LLVMFloatTypeInContext(context_);
    case Scalar::F64:
      return LLVMDoubleTypeInContext(context_);
    case Scalar::Tile:
      return tile_type();
    case Scalar::Pointer:
      return LLVMPointerTypeInContext(context_, target_.gpu ? kGlobalSpace : 0);
    case Scalar::Shared:
      return LLVMPointerTypeInContext(context_, kSharedSpace);
    case Scalar::Bit:
    case Scalar::I8:
    case Scalar::I16:
    case Scalar::I32:
    case Scalar::I64:
      return LLVMIntTypeInContext(context_, bit_width(type.scalar));
  }
  ONNXC_UNREACHABLE();
}

LLVMValueRef InstructionLowering::lower(const loop::Instruction& instruction,
                                        const Operands& operands, Scalar source) const {
  LLVMValueRef a = operands[0];
  LLVMValueRef b = operands[1];
  LLVMValueRef c = operands[2];
  LLVMTypeRef type = type_of(instruction.type);
  const int64_t immediate = instruction.immediate;
  const bool real = is_float(source);
  const auto binary = [&](LLVMOpcode opcode) { return LLVMBuildBinOp(builder_, opcode, a, b, ""); };
  const auto compare = [&](LLVMRealPredicate floats, LLVMIntPredicate integers) {
    return real ? LLVMBuildFCmp(builder_, floats, a, b, "")
                : LLVMBuildICmp(builder_, integers, a, b, "");
  };
  // In this form x86 has one instruction for it.
  const auto second_if = [&](LLVMRealPredicate better) {
    return LLVMBuildSelect(builder_, LLVMBuildFCmp(builder_, better, b, a, ""), b, a, "");
  };
  const auto shuffle = [&](LLVMValueRef vector, int64_t first, int64_t step) {
    LLVMValueRef order = lane_sequence({Scalar::I32, instruction.type.lanes}, first, step);
    return LLVMBuildShuffleVector(builder_, vector, vector, order, "");
  };

  switch (instruction.opcode) {
    case Opcode::Constant:
      return constant(instruction);
    case Opcode::LaneNumbers:
      return lane_sequence(instruction.type, 0, 1);
    case Opcode::Buffer:
      return table_entry(kBuffers, immediate, Scalar::Pointer);
    case Opcode::Parameter:
      return table_entry(kParameters, immediate, Scalar::I64);
    case Opcode::Scratch:
      return LLVMGetParam(function_, kScratch);
    case Opcode::TaskBegin:
      return LLVMGetParam(function_, kBegin);
    case Opcode::TaskEnd:
      return LLVMGetParam(function_, kEnd);
    case Opcode::Add:
      return binary(real ? LLVMFAdd : LLVMAdd);
    case Opcode::Subtract:
      return binary(real ? LLVMFSub : LLVMSub);
    case Opcode::Multiply:
      return binary(real ? LLVMFMul : LLVMMul);
    case Opcode::Divide:
      // LLVM 22 takes a lane of 0 / 0 for a known zero, and drops a later mask. The fence is free.
      return real ? intrinsic("llvm.arithmetic.fence", {type}, {binary(LLVMFDiv)})
                  : binary(LLVMSDiv);
    case Opcode::DivideUnsigned:
      return binary(LLVMUDiv);
    case Opcode::Min:
      return real ? second_if(LLVMRealOLT) : intrinsic("llvm.smin", {type}, {a, b});
    case Opcode::Max:
      return real ? second_if(LLVMRealOGT) : intrinsic("llvm.smax", {type}, {a, b});
    case Opcode::MinUnsigned:
      return intrinsic("llvm.umin", {type}, {a, b});
    case Opcode::MaxUnsigned:
      return intrinsic("llvm.umax", {type}, {a, b});
    case Opcode::And:
      return binary(LLVMAnd);
    case Opcode::Or:
      return binary(LLVMOr);
    case Opcode::Xor:
      return binary(LLVMXor);
    case Opcode::ShiftLeft:
      return binary(LLVMShl);
    case Opcode::ShiftRight:
      return binary(LLVMAShr);
    case Opcode::ShiftRightUnsigned:
      return binary(LLVMLShr);
    case Opcode::Negate:
      return real ? LLVMBuildFNeg(builder_, a, "") : LLVMBuildNeg(builder_, a, "");
    case Opcode::Abs:
      return real ? intrinsic("llvm.fabs", {type}, {a})
                  : intrinsic("llvm.abs", {type}, {a, LLVMConstNull(type_of({Scalar::Bit}))});
    case Opcode::Sqrt:
      return intrinsic("llvm.sqrt", {type}, {a});
    case Opcode::Floor:
      return intrinsic("llvm.floor", {type}, {a});
    case Opcode::Ceil:
      return intrinsic("llvm.ceil", {type}, {a});
    case Opcode::Round:
      return intrinsic("llvm.roundeven", {type}, {a});
    case Opcode::MultiplyAdd:
      return intrinsic("llvm.fma", {type}, {a, b, c});
    case Opcode::Equal:
      return compare(LLVMRealOEQ, LLVMIntEQ);
    case Opcode::NotEqual:
      return compare(LLVMRealUNE, LLVMIntNE);
    case Opcode::Less:
      return compare(LLVMRealOLT, LLVMIntSLT);
    case Opcode::LessUnsigned:
      return compare(LLVMRealOLT, LLVMIntULT);
    case Opcode::LessOrEqual:
      return compare(LLVMRealOLE, LLVMIntSLE);
    case Opcode::LessOrEqualUnsigned:
      return compare(LLVMRealOLE, LLVMIntULE);
    case Opcode::Select:
      return LLVMBuildSelect(builder_, a, b, c, "");
    case Opcode::DotPairs:
    case Opcode::DotMixedBytes:
    case Opcode::DotSignedBytes:
    case Opcode::DotBf16:
    case Opcode::DotNibbles:
    case Opcode::DotShortSum:
    case Opcode::SettleShortSum:
      return dot(instruction, operands);
    case Opcode::Convert:
    case Opcode::ConvertUnsigned:
      return convert(instruction, a, source);
    case Opcode::ConvertSaturating:
      return intrinsic("llvm.fptosi.sat", {type, LLVMTypeOf(a)}, {a});
    case Opcode::ConvertSaturatingUnsigned:
      return intrinsic("llvm.fptoui.sat", {type, LLVMTypeOf(a)}, {a});
    case Opcode::Bitcast:
      return LLVMBuildBitCast(builder_, a, type, "");
    case Opcode::RoundToBytes:
      return round_to_bytes(instruction, a);
    case Opcode::Join:
      return join(a, b);
    case Opcode::RoundToBf16:
      return round_to_bf16(a, instruction.type.lanes);
    case Opcode::Splat:
      return shuffle(LLVMBuildInsertElement(builder_, LLVMGetPoison(type), a, index(0), ""), 0, 0);
    case Opcode::Extract:
      return LLVMBuildExtractElement(builder_, a, index(immediate), "");
    case Opcode::Insert:
      return LLVMBuildInsertElement(builder_, a, b, index(immediate), "");
    case Opcode::Part:
      return shuffle(a, immediate, 1);
    case Opcode::ZipEven:
    case Opcode::ZipOdd:
      return zip(instruction, operands);
    case Opcode::Permute:
      ONNXC_CHECK(LLVMIsConstant(c) != 0);  // LLVM's builder has folded it.
      return LLVMBuildShuffleVector(builder_, a, b, c, "");
    case Opcode::LookUp:
      return look_up(instruction, a, b);
    case Opcode::Advance:
      return displaced(a, immediate == 1 ? b : LLVMBuildMul(builder_, b, index(immediate), ""));
    case Opcode::CallImport:
      return call_import(immediate, operands);
    case Opcode::Load:
      return load(instruction, operands);
    case Opcode::Store:
      return store(instruction, operands);
    case Opcode::Prefetch: {
      const auto flag = [&](int value) { return LLVMConstInt(type_of({Scalar::I32}), value, 0); };
      // A read, for the second-level cache, of data.
      return intrinsic("llvm.prefetch", {LLVMTypeOf(a)},
                       {displaced(a, index(immediate)), flag(0), flag(2), flag(1)});
    }
    case Opcode::ZeroTile:
    case Opcode::LoadTile:
    case Opcode::StoreTile:
    case Opcode::MatrixMultiply:
      return matrix_operation(instruction, operands);
    case Opcode::ThreadNumber:
    case Opcode::BlockNumber:
    case Opcode::StepNumber:
    case Opcode::SharedMemory:
    case Opcode::RoundToTf32:
    case Opcode::RoughExp2:
    case Opcode::Barrier:
    case Opcode::WarpBarrier:
    case Opcode::Shuffle:
    case Opcode::CopyAsync:
    case Opcode::CommitCopies:
    case Opcode::WaitForCopies:
    case Opcode::LoadMatrices:
    case Opcode::Atomic:
    case Opcode::Fence:
    case Opcode::Variable:
    case Opcode::Get:
    case Opcode::Set:
    case Opcode::Loop:
    case Opcode::If:
    case Opcode::Return:
      break;
  }
  ONNXC_UNREACHABLE();
}

LLVMValueRef InstructionLowering::index(int64_t value) const {
  return LLVMConstInt(type_of({Scalar::I64}), value, 1);
}

LLVMValueRef InstructionLowering::constant(const loop::Instruction& instruction) const {
  const loop::Type type = instruction.type;
  LLVMValueRef element =
      is_float(type.scalar)
          ? LLVMConstReal(type_of({type.scalar}), std::bit_cast<double>(instruction.immediate))
          : LLVMConstInt(type_of({type.scalar}), instruction.immediate, 1);
  if (type.lanes == 1) return element;
  std::vector<LLVMValueRef> elements(type.lanes, element);
  return LLVMConstVector(elements.data(), type.lanes);
}

LLVMValueRef InstructionLowering::lane_sequence(loop::Type type, int64_t first,
                                                int64_t step) const {
  std::vector<LLVMValueRef> elements(type.lanes);
  for (int lane = 0; lane < type.lanes; ++lane)
    elements[lane] = LLVMConstInt(type_of({type.scalar}), first + (lane * step), 0);
  return type.lanes == 1 ? elements[0] : LLVMConstVector(elements.data(), type.lanes);
}

LLVMValueRef InstructionLowering::zip(const loop::Instruction& instruction,
                                      const Operands& operands) const {
  const int lanes = instruction.type.lanes;
  const int64_t block = instruction.immediate;
  const int64_t skipped = instruction.opcode == Opcode::ZipOdd ? block : 0;
  std::vector<LLVMValueRef> order(lanes);
  for (int lane = 0; lane < lanes; ++lane) {
    const int64_t source = skipped + ((lane & block) == 0 ? lane : lanes + lane - block);
    order[lane] = LLVMConstInt(type_of({Scalar::I32}), source, 0);
  }
  return LLVMBuildShuffleVector(builder_, operands[0], operands[1],
                                LLVMConstVector(order.data(), lanes), "");
}

// Not "inbounds": a pointer may pass outside its buffer on the way to an element.
LLVMValueRef InstructionLowering::displaced(LLVMValueRef pointer, LLVMValueRef bytes) const {
  if (bytes == index(0)) return pointer;
  return LLVMBuildGEP2(builder_, type_of({Scalar::I8}), pointer, &bytes, 1, "");
}

LLVMValueRef InstructionLowering::table_entry(unsigned argument, int64_t number,
                                              Scalar scalar) const {
  LLVMValueRef address = displaced(LLVMGetParam(function_, argument), index(number * 8));
  return LLVMBuildLoad2(builder_, type_of({scalar}), address, "");
}

LLVMValueRef InstructionLowering::intrinsic(std::string_view name,
                                            std::vector<LLVMTypeRef> overloads,
                                            std::vector<LLVMValueRef> arguments) const {
  const unsigned id = LLVMLookupIntrinsicID(name.data(), name.size());
  ONNXC_CHECK(id != 0);
  LLVMValueRef callee =
      LLVMGetIntrinsicDeclaration(module_, id, overloads.data(), overloads.size());
  return LLVMBuildCall2(builder_, LLVMGlobalGetValueType(callee), callee, arguments.data(),
                        arguments.size(), "");
}

LLVMValueRef InstructionLowering::convert(const loop::Instruction& instruction, LLVMValueRef x,
                                          Scalar from) const {
  const bool is_signed = instruction.opcode == Opcode::Convert;
  LLVMTypeRef type = type_of(instruction.type);
  if (is_float(instruction.type.scalar)) {
    if (is_float(from)) return LLVMBuildFPCast(builder_, x, type, "");
    return LLVMBuildCast(builder_, is_signed ? LLVMSIToFP : LLVMUIToFP, x, type, "");
  }
  if (!is_float(from)) return LLVMBuildIntCast2(builder_, x, type, is_signed ? 1 : 0, "");
  LLVMValueRef maybe_poison =
      LLVMBuildCast(builder_, is_signed ? LLVMFPToSI : LLVMFPToUI, x, type, "");
  return LLVMBuildFreeze(builder_, maybe_poison, "");
}

// AMD's CPUs are slow at AVX2's masked loads and stores, and NEON has none.
std::vector<InstructionLowering::Piece> InstructionLowering::pieces_of(LLVMValueRef mask) const {
  if (has_avx512() || LLVMIsConstant(mask) == 0 ||
      LLVMGetTypeKind(LLVMTypeOf(mask)) != LLVMVectorTypeKind)
    return {};
  unsigned leading = 0;
  for (unsigned lane = 0; lane < LLVMGetVectorSize(LLVMTypeOf(mask)); ++lane) {
    LLVMValueRef bit = LLVMGetAggregateElement(mask, lane);
    if (bit == nullptr || (LLVMIsNull(bit) == 0 && leading++ != lane)) return {};
  }
  std::vector<Piece> pieces;
  for (unsigned first = 0; first < leading; first += std::bit_floor(leading - first))
    pieces.push_back({static_cast<int>(first), static_cast<int>(std::bit_floor(leading - first))});
  return pieces;
}

LLVMValueRef InstructionLowering::address_of(Piece piece, LLVMTypeRef vector,
                                             LLVMValueRef start) const {
  LLVMValueRef offset = index(piece.first);
  return LLVMBuildGEP2(builder_, LLVMGetElementType(vector), start, &offset, 1, "");
}

LLVMValueRef InstructionLowering::load(const loop::Instruction& instruction,
                                       const Operands& operands) const {
  LLVMValueRef address = displaced(operands[0], index(instruction.immediate));
  LLVMTypeRef type = type_of(instruction.type);
  if (operands[1] == nullptr) return unaligned(LLVMBuildLoad2(builder_, type, address, ""));
  const std::vector<Piece> pieces = pieces_of(operands[1]);
  LLVMValueRef value = LLVMConstNull(type);
  if (pieces.empty())
    return intrinsic("llvm.masked.load", {type, LLVMTypeOf(address)},
                     {address, operands[1], value});
  for (const Piece piece : pieces) {
    LLVMTypeRef part = LLVMVectorType(LLVMGetElementType(type), piece.lanes);
    LLVMValueRef loaded =
        unaligned(LLVMBuildLoad2(builder_, part, address_of(piece, type, address), ""));
    value = intrinsic("llvm.vector.insert", {type, part}, {value, loaded, index(piece.first)});
  }
  return value;
}

// LLVM 22 merges a narrowing into AVX-512's masked store, and if it then finds one lane in the
// mask, stores that lane at its old width. The fence is free, but takes only floats.
LLVMValueRef InstructionLowering::fenced_integers(LLVMValueRef vector) const {
  LLVMTypeRef type = LLVMTypeOf(vector);
  LLVMTypeRef element = LLVMGetElementType(type);
  if (!has_avx512() || LLVMGetTypeKind(element) != LLVMIntegerTypeKind) return vector;
  const auto bits = static_cast<int>(LLVMGetIntTypeWidth(element) * LLVMGetVectorSize(type));
  LLVMTypeRef floats = bits < 32 ? type_of({Scalar::F16}) : type_of({Scalar::F32, bits / 32});
  LLVMValueRef fenced = intrinsic("llvm.arithmetic.fence", {floats},
                                  {LLVMBuildBitCast(builder_, vector, floats, "")});
  return LLVMBuildBitCast(builder_, fenced, type, "");
}

LLVMValueRef InstructionLowering::store(const loop::Instruction& instruction,
                                        const Operands& operands) const {
  LLVMValueRef address = displaced(operands[0], index(instruction.immediate));
  LLVMValueRef value = operands[1];
  LLVMTypeRef type = LLVMTypeOf(value);
  if (operands[2] == nullptr) return unaligned(LLVMBuildStore(builder_, value, address));
  const std::vector<Piece> pieces = pieces_of(operands[2]);
  if (pieces.empty())
    return intrinsic("llvm.masked.store", {type, LLVMTypeOf(address)},
                     {fenced_integers(value), address, operands[2]});
  LLVMValueRef done = nullptr;
  for (const Piece piece : pieces) {
    LLVMValueRef order = lane_sequence({Scalar::I32, piece.lanes}, piece.first, 1);
    LLVMValueRef part = piece.lanes == 1
                            ? LLVMBuildExtractElement(builder_, value, order, "")
                            : LLVMBuildShuffleVector(builder_, value, value, order, "");
    done = unaligned(LLVMBuildStore(builder_, part, address_of(piece, type, address)));
  }
  return done;
}

LLVMValueRef InstructionLowering::call_import(int64_t number, const Operands& operands) const {
  LLVMTypeRef real = type_of({Scalar::F64});
  std::array<LLVMTypeRef, 2> types = {real, real};
  std::array<LLVMValueRef, 2> arguments = {operands[0], operands[1]};
  return LLVMBuildCall2(builder_, LLVMFunctionType(real, types.data(), 2, 0),
                        table_entry(kImports, number, Scalar::Pointer), arguments.data(), 2, "");
}

}  // namespace onnxc::codegen
