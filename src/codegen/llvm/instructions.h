// The LLVM instruction for each loop instruction that is not control flow, on a CPU.
#pragma once

#include <llvm-c/Core.h>

#include <array>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/target/target.h"
#include "codegen/loop/function.h"

namespace onnxc::codegen {

class InstructionLowering {
 public:
  // Absent operands are null.
  using Operands = std::array<LLVMValueRef, 3>;

  // Adds a KernelFunction to the module.
  InstructionLowering(LLVMModuleRef module, const std::string& name, const Target& target);
  virtual ~InstructionLowering() = default;

  LLVMValueRef function() const { return function_; }
  LLVMBuilderRef builder() const { return builder_; }
  LLVMTypeRef type_of(loop::Type type) const;
  // `source` is the element type of the first operand.
  virtual LLVMValueRef lower(const loop::Instruction& instruction, const Operands& operands,
                             loop::Scalar source) const;
  virtual void build_return(int64_t status) const;

 protected:
  // Leaves it to the subclass to add its function.
  InstructionLowering(LLVMModuleRef module, const Target& target);

  void add_function(const std::string& name, LLVMTypeRef result, std::span<LLVMTypeRef> arguments);
  LLVMAttributeRef attribute(std::string_view name) const;
  LLVMValueRef index(int64_t value) const;
  LLVMValueRef displaced(LLVMValueRef pointer, LLVMValueRef bytes) const;
  LLVMValueRef intrinsic(std::string_view name, std::vector<LLVMTypeRef> overloads,
                         std::vector<LLVMValueRef> arguments) const;

 private:
  // Some lanes of a vector: a power of two of them, from a multiple of that on.
  struct Piece {
    int first;
    int lanes;
  };

  LLVMValueRef constant(const loop::Instruction& instruction) const;
  LLVMValueRef lane_sequence(loop::Type type, int64_t first, int64_t step) const;
  LLVMValueRef zip(const loop::Instruction& instruction, const Operands& operands) const;
  LLVMValueRef table_entry(unsigned argument, int64_t number, loop::Scalar scalar) const;
  LLVMValueRef convert(const loop::Instruction& instruction, LLVMValueRef x,
                       loop::Scalar from) const;
  bool has_avx512() const { return has("avx512f", target_.vector_bytes / 4); }
  // What plain loads or stores should move in place of a masked one, if any.
  std::vector<Piece> pieces_of(LLVMValueRef mask) const;
  LLVMValueRef address_of(Piece piece, LLVMTypeRef vector, LLVMValueRef start) const;
  LLVMValueRef load(const loop::Instruction& instruction, const Operands& operands) const;
  LLVMValueRef fenced_integers(LLVMValueRef vector) const;
  LLVMValueRef store(const loop::Instruction& instruction, const Operands& operands) const;
  LLVMValueRef call_import(int64_t number, const Operands& operands) const;

  // In packs.cpp.
  LLVMValueRef join(LLVMValueRef low, LLVMValueRef high) const;
  LLVMValueRef pack(std::span<const LLVMValueRef> floats, int64_t zero_point) const;
  LLVMValueRef round_to_bytes(const loop::Instruction& instruction, LLVMValueRef x) const;

  // In tables.cpp.
  LLVMValueRef look_up(const loop::Instruction& instruction, LLVMValueRef table,
                       LLVMValueRef numbers) const;

  // In dot_products.cpp.
  LLVMValueRef round_to_bf16(LLVMValueRef x, int lanes) const;
  bool has(std::string_view feature, int lanes) const;
  LLVMValueRef dot(const loop::Instruction& instruction, const Operands& operands) const;
  LLVMValueRef portable_dot(const loop::Instruction& instruction, const Operands& operands) const;

  // In matrix_products.cpp.
  bool has_amx() const { return has("amx-tile", target_.vector_bytes / 4); }
  LLVMTypeRef tile_type() const;
  LLVMValueRef matrix_operation(const loop::Instruction& instruction,
                                const Operands& operands) const;
  LLVMValueRef multiply_two_rows(const loop::Instruction& instruction,
                                 const Operands& operands) const;
  LLVMValueRef portable_tile_operation(const loop::Instruction& instruction,
                                       const Operands& operands) const;
  LLVMValueRef tile_on_stack() const;
  void repeat(int64_t count, const std::function<void(LLVMValueRef)>& body) const;

  const Target& target_;
  LLVMModuleRef module_;
  LLVMContextRef context_;
  std::unique_ptr<LLVMOpaqueBuilder, void (*)(LLVMBuilderRef)> owned_builder_;
  LLVMBuilderRef builder_;
  LLVMValueRef function_ = nullptr;
};

}  // namespace onnxc::codegen
