#include "codegen/llvm/gpu_instructions.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/support/diagnostic.h"
#include "runtime/format/gpu_abi.h"

namespace onnxc::codegen {
namespace {

using loop::InstructionId;
using loop::Opcode;
using loop::Scalar;
using runtime::GpuParameter;

constexpr int64_t kWholeWarp = -1;

// The Buffer, Scratch or SharedMemory that a pointer comes from, or else a Select between some.
InstructionId origin_of(const loop::Function& function, InstructionId pointer) {
  for (;; pointer = function.instructions[pointer].operands[0]) {
    const Opcode opcode = function.instructions[pointer].opcode;
    if (opcode != Opcode::Advance && opcode != Opcode::Get && opcode != Opcode::Variable)
      return pointer;
  }
}

LLVMValueRef aligned(LLVMValueRef access, loop::Type type) {
  const int64_t bytes = int64_t{bit_width(type.scalar)} / 8 * type.lanes;
  LLVMSetAlignment(access, std::min(bytes, runtime::kGpuAlignment));
  return access;
}

const char* multiply_intrinsic(loop::MatrixType type) {
  switch (type) {
    case loop::MatrixType::Tf32:
      return "llvm.nvvm.mma.m16n8k8.row.col.tf32";
    case loop::MatrixType::F16:
      return "llvm.nvvm.mma.m16n8k16.row.col.f32.f32";
    case loop::MatrixType::Bf16:
      return "llvm.nvvm.mma.m16n8k16.row.col.bf16";
    case loop::MatrixType::MixedBytes:
      return "llvm.nvvm.mma.m16n8k32.row.col.u8.s8";
    case loop::MatrixType::SignedBytes:
      return "llvm.nvvm.mma.m16n8k32.row.col.s8";
  }
  ONNXC_UNREACHABLE();
}

}  // namespace

GpuInstructionLowering::GpuInstructionLowering(LLVMModuleRef module, const std::string& name,
                                               const Target& target, const loop::Function& source)
    : InstructionLowering(module, target), source_(source) {
  const loop::Launch& launch = source.launch;
  std::vector<LLVMTypeRef> arguments(launch.buffers, type_of({Scalar::Pointer}));
  arguments.resize(launch.buffers + launch.parameters + runtime::kGpuParameterCount,
                   type_of({Scalar::I64}));
  arguments[launch.buffers + launch.parameters + static_cast<int>(GpuParameter::Scratch)] =
      type_of({Scalar::Pointer});
  add_function(name, type_of({}), arguments);
  LLVMSetFunctionCallConv(function(), LLVMPTXKernelCallConv);
  LLVMAddAttributeAtIndex(function(), LLVMAttributeFunctionIndex, attribute("convergent"));
  LLVMAddTargetDependentFunctionAttr(function(), "nvvm.maxntid",
                                     std::to_string(launch.threads).c_str());
  // Even if it is 1: left to choose, the assembler spills to make room for another block.
  LLVMAddTargetDependentFunctionAttr(function(), "nvvm.minctasm",
                                     std::to_string(launch.resident_blocks).c_str());

  std::vector<InstructionId> work;
  for (const loop::Instruction& each : source.instructions)
    if (each.opcode == Opcode::Store || each.opcode == Opcode::Atomic)
      work.push_back(each.operands[0]);
  while (!work.empty()) {
    const InstructionId origin = origin_of(source, work.back());
    work.pop_back();
    const loop::Instruction& from = source.instructions[origin];
    if (written_.insert(origin).second && from.opcode == Opcode::Select)
      work.insert(work.end(), {from.operands[1], from.operands[2]});
  }
}

void GpuInstructionLowering::build_return(int64_t status) const {
  ONNXC_CHECK(status == 0);
  LLVMBuildRetVoid(builder());
}

LLVMValueRef GpuInstructionLowering::lower(const loop::Instruction& instruction,
                                           const Operands& operands, Scalar source) const {
  const auto [a, b, c] = operands;
  const int64_t immediate = instruction.immediate;
  const Opcode opcode = instruction.opcode;
  const loop::Launch& launch = source_.launch;
  const auto last = [&](GpuParameter which) {
    return LLVMGetParam(function(), launch.buffers + launch.parameters + static_cast<int>(which));
  };
  const auto nvvm = [&](std::string_view name, std::vector<LLVMValueRef> arguments = {}) {
    return intrinsic(fmt::format("llvm.nvvm.{}", name), {}, std::move(arguments));
  };

  if (opcode == Opcode::Buffer) return LLVMGetParam(function(), immediate);
  if (opcode == Opcode::Parameter) return LLVMGetParam(function(), launch.buffers + immediate);
  if (opcode == Opcode::Scratch) return last(GpuParameter::Scratch);
  if (opcode == Opcode::TaskBegin) return last(GpuParameter::FirstBlock);
  if (opcode == Opcode::StepNumber) return last(GpuParameter::Step);
  if (opcode == Opcode::ThreadNumber) return nvvm("read.ptx.sreg.tid.x");
  if (opcode == Opcode::BlockNumber) return nvvm("read.ptx.sreg.ctaid.x");
  if (opcode == Opcode::SharedMemory) return shared_memory();
  if (opcode == Opcode::Divide && is_float(source)) return LLVMBuildFDiv(builder(), a, b, "");
  if (opcode == Opcode::RoundToTf32) return nvvm("f2tf32.rna", {a});
  if (opcode == Opcode::RoughExp2)
    return intrinsic("llvm.nvvm.ex2.approx.ftz", {LLVMTypeOf(a)}, {a});
  if (opcode == Opcode::RoundToBf16) {
    LLVMTypeRef narrow = LLVMBFloatTypeInContext(LLVMGetTypeContext(LLVMTypeOf(a)));
    if (instruction.type.lanes > 1) narrow = LLVMVectorType(narrow, instruction.type.lanes);
    return LLVMBuildBitCast(builder(), LLVMBuildFPTrunc(builder(), a, narrow, ""),
                            type_of(instruction.type), "");
  }
  if (opcode == Opcode::DotMixedBytes) return nvvm("idp4a.u.s", {a, b, c});
  if (opcode == Opcode::DotSignedBytes) return nvvm("idp4a.s.s", {a, b, c});
  if (opcode == Opcode::Advance) {
    LLVMTypeRef type = type_of({source == Scalar::Shared ? Scalar::I32 : Scalar::I64});
    LLVMValueRef count = LLVMBuildIntCast2(builder(), b, type, 1, "");
    if (immediate != 1)
      count = LLVMBuildMul(builder(), count, LLVMConstInt(type, immediate, 1), "");
    return displaced(a, count);
  }
  if (opcode == Opcode::Load) return load(instruction, a);
  if (opcode == Opcode::Store) {
    ONNXC_CHECK(c == nullptr);
    return aligned(LLVMBuildStore(builder(), b, displaced(a, index(immediate))),
                   source_.instructions[instruction.operands[1]].type);
  }
  if (opcode == Opcode::Barrier) return nvvm("barrier.cta.sync.aligned.all", {word(0)});
  if (opcode == Opcode::WarpBarrier) return nvvm("bar.warp.sync", {word(kWholeWarp)});
  if (opcode == Opcode::Shuffle) {
    static constexpr const char* kModes[] = {"idx", "bfly", "up"};
    const bool is_up = static_cast<loop::ShuffleMode>(immediate) == loop::ShuffleMode::Up;
    return nvvm(fmt::format("shfl.sync.{}.i32", kModes[immediate]),
                {word(kWholeWarp), a, b, word(is_up ? 0 : runtime::kWarpSize - 1)});
  }
  if (opcode == Opcode::CopyAsync) {
    // Only whole 16 bytes can pass the first-level cache by.
    const std::string name =
        fmt::format("cp.async.{}.shared.global.{}", immediate == 16 ? "cg" : "ca", immediate);
    return c == nullptr ? nvvm(name, {a, b}) : nvvm(name + ".s", {a, b, c});
  }
  if (opcode == Opcode::CommitCopies) return nvvm("cp.async.commit.group");
  if (opcode == Opcode::WaitForCopies) return nvvm("cp.async.wait.group", {word(immediate)});
  if (opcode == Opcode::LoadMatrices) {
    const std::string name = fmt::format("llvm.nvvm.ldmatrix.sync.aligned.m8n8.x{}{}.b16",
                                         instruction.type.lanes, immediate != 0 ? ".trans" : "");
    return gathered(instruction.type, intrinsic(name, {LLVMTypeOf(a)}, {a}));
  }
  if (opcode == Opcode::MatrixMultiply) return matrix_multiply(instruction, operands);
  if (opcode == Opcode::Atomic) return atomic(static_cast<loop::AtomicOp>(immediate), operands);
  if (opcode == Opcode::Fence) return nvvm("membar.gl");
  ONNXC_CHECK(opcode != Opcode::CallImport && opcode != Opcode::TaskEnd);
  return InstructionLowering::lower(instruction, operands, source);
}

LLVMValueRef GpuInstructionLowering::word(int64_t value) const {
  return LLVMConstInt(type_of({Scalar::I32}), value, 1);
}

LLVMValueRef GpuInstructionLowering::shared_memory() const {
  LLVMValueRef memory = LLVMAddGlobalInAddressSpace(
      LLVMGetGlobalParent(function()), LLVMArrayType2(type_of({Scalar::I8}), 0), "shared_memory",
      LLVMGetPointerAddressSpace(type_of({Scalar::Shared})));
  LLVMSetAlignment(memory, 128);  // One row of the banks.
  return memory;
}

// A load from a buffer that the kernel never writes may move ahead of any store.
LLVMValueRef GpuInstructionLowering::load(const loop::Instruction& instruction,
                                          LLVMValueRef pointer) const {
  ONNXC_CHECK(instruction.operands[1] == loop::kAbsent);
  LLVMValueRef value = LLVMBuildLoad2(builder(), type_of(instruction.type),
                                      displaced(pointer, index(instruction.immediate)), "");
  const InstructionId origin = origin_of(source_, instruction.operands[0]);
  if (source_.instructions[origin].opcode == Opcode::Buffer && !written_.contains(origin)) {
    constexpr std::string_view kInvariant = "invariant.load";
    LLVMContextRef context = LLVMGetTypeContext(LLVMTypeOf(value));
    LLVMSetMetadata(value, LLVMGetMDKindIDInContext(context, kInvariant.data(), kInvariant.size()),
                    LLVMMetadataAsValue(context, LLVMMDNodeInContext2(context, nullptr, 0)));
  }
  return aligned(value, instruction.type);
}

LLVMValueRef GpuInstructionLowering::gathered(loop::Type type, LLVMValueRef structure) const {
  if (type.lanes == 1) return structure;
  LLVMValueRef vector = LLVMGetPoison(type_of(type));
  for (int lane = 0; lane < type.lanes; ++lane)
    vector = LLVMBuildInsertElement(
        builder(), vector, LLVMBuildExtractValue(builder(), structure, lane, ""), word(lane), "");
  return vector;
}

LLVMValueRef GpuInstructionLowering::matrix_multiply(const loop::Instruction& instruction,
                                                     const Operands& operands) const {
  const auto type = static_cast<loop::MatrixType>(instruction.immediate);
  std::vector<LLVMValueRef> registers;
  for (LLVMValueRef fragment : operands) {
    for (unsigned lane = 0; lane < LLVMGetVectorSize(LLVMTypeOf(fragment)); ++lane) {
      LLVMValueRef part = LLVMBuildExtractElement(builder(), fragment, word(lane), "");
      if (type == loop::MatrixType::F16 && LLVMTypeOf(part) == type_of({Scalar::I32}))
        part = LLVMBuildBitCast(builder(), part, type_of({Scalar::F16, 2}), "");
      registers.push_back(part);
    }
  }
  LLVMValueRef sums = intrinsic(multiply_intrinsic(type), {}, std::move(registers));
  // LLVM 22 does not know that the whole warp takes part, and would sink it into a branch.
  LLVMAddCallSiteAttribute(sums, LLVMAttributeFunctionIndex, attribute("convergent"));
  return gathered(instruction.type, sums);
}

LLVMValueRef GpuInstructionLowering::atomic(loop::AtomicOp op, const Operands& operands) const {
  const auto [pointer, value, expected] = operands;
  constexpr std::string_view kScope = "device";
  const unsigned scope =
      LLVMGetSyncScopeID(LLVMGetTypeContext(LLVMTypeOf(value)), kScope.data(), kScope.size());
  constexpr LLVMAtomicOrdering kRelaxed = LLVMAtomicOrderingMonotonic;
  if (op == loop::AtomicOp::CompareAndSwap) {
    LLVMValueRef outcome = LLVMBuildAtomicCmpXchgSyncScope(builder(), pointer, expected, value,
                                                           kRelaxed, kRelaxed, scope);
    return LLVMBuildExtractValue(builder(), outcome, 0, "");
  }
  static constexpr LLVMAtomicRMWBinOp kOperations[] = {LLVMAtomicRMWBinOpAdd, LLVMAtomicRMWBinOpMin,
                                                       LLVMAtomicRMWBinOpMax};
  return LLVMBuildAtomicRMWSyncScope(builder(), kOperations[static_cast<int>(op)], pointer, value,
                                     kRelaxed, scope);
}

}  // namespace onnxc::codegen
