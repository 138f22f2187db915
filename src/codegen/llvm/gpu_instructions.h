// The instructions of LLVM's NVPTX back end, where they are not those of a CPU.
#pragma once

#include <set>

#include "codegen/llvm/instructions.h"

namespace onnxc::codegen {

class GpuInstructionLowering final : public InstructionLowering {
 public:
  // Adds a kernel with the signature of gpu_abi.h to the module.
  GpuInstructionLowering(LLVMModuleRef module, const std::string& name, const Target& target,
                         const loop::Function& source);

  LLVMValueRef lower(const loop::Instruction& instruction, const Operands& operands,
                     loop::Scalar source) const override;
  void build_return(int64_t status) const override;

 private:
  LLVMValueRef word(int64_t value) const;
  LLVMValueRef shared_memory() const;
  LLVMValueRef load(const loop::Instruction& instruction, LLVMValueRef pointer) const;
  LLVMValueRef gathered(loop::Type type, LLVMValueRef structure) const;
  LLVMValueRef matrix_multiply(const loop::Instruction& instruction,
                               const Operands& operands) const;
  LLVMValueRef atomic(loop::AtomicOp op, const Operands& operands) const;

  const loop::Function& source_;
  std::set<loop::InstructionId> written_;  // The buffers that the kernel may change.
};

}  // namespace onnxc::codegen
