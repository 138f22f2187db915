#include "codegen/llvm/to_llvm_ir.h"

#include <array>
#include <set>
#include <vector>

#include "codegen/llvm/gpu_instructions.h"

namespace onnxc::codegen {
namespace {

using loop::Instruction;
using loop::InstructionId;
using loop::kAbsent;
using loop::Opcode;

bool has_effect(Opcode opcode) { return opcode > Opcode::Load && opcode != Opcode::Get; }

std::vector<bool> find_live(const loop::Function& function) {
  std::vector<bool> live(function.instructions.size());
  std::vector<InstructionId> work;
  for (size_t id = 0; id < live.size(); ++id)
    if (has_effect(function.instructions[id].opcode))
      work.push_back(static_cast<InstructionId>(id));
  while (!work.empty()) {
    const InstructionId id = work.back();
    work.pop_back();
    if (id == kAbsent || live[id]) continue;
    live[id] = true;
    const auto& operands = function.instructions[id].operands;
    work.insert(work.end(), operands.begin(), operands.end());
  }
  return live;
}

// Lowers control flow. A variable is just the name of its latest value, with phi nodes where paths
// meet.
class FunctionLowering {
 public:
  FunctionLowering(const loop::Function& source, const InstructionLowering& instructions)
      : source_(source),
        function_(instructions.function()),
        context_(LLVMGetTypeContext(LLVMTypeOf(function_))),
        instructions_(instructions),
        live_(find_live(source)),
        values_(source.instructions.size()) {}

  void lower() {
    continue_in(new_block());
    lower_block(0);
    instructions_.build_return(0);
  }

 private:
  // Where control leaves for a meeting point, and the variables' values there.
  struct Edge {
    LLVMBasicBlockRef from;
    std::vector<LLVMValueRef> values;
  };

  LLVMBuilderRef builder() const { return instructions_.builder(); }
  LLVMBasicBlockRef new_block() const {
    return LLVMAppendBasicBlockInContext(context_, function_, "");
  }
  void continue_in(LLVMBasicBlockRef block) const { LLVMPositionBuilderAtEnd(builder(), block); }
  LLVMValueRef value(InstructionId id) const { return id == kAbsent ? nullptr : values_[id]; }

  void lower_block(int32_t block) {
    for (const InstructionId id : source_.blocks[block])
      if (live_[id]) lower_instruction(id);
  }

  void lower_instruction(InstructionId id) {
    const Instruction& instruction = source_.instructions[id];
    const auto [first, second, third] = instruction.operands;
    const Opcode opcode = instruction.opcode;
    if (opcode == Opcode::Variable || opcode == Opcode::Get) {
      values_[id] = values_[first];
    } else if (opcode == Opcode::Set) {
      values_[first] = values_[second];
    } else if (opcode == Opcode::Loop) {
      lower_loop(id);
    } else if (opcode == Opcode::If) {
      lower_if(instruction);
    } else if (opcode == Opcode::Return) {
      instructions_.build_return(instruction.immediate);
      continue_in(new_block());
    } else {
      const loop::Type source =
          first == kAbsent ? instruction.type : source_.instructions[first].type;
      values_[id] = instructions_.lower(instruction, {value(first), value(second), value(third)},
                                        source.scalar);
    }
  }

  // The variables from outside a Loop or an If that its blocks set.
  std::vector<InstructionId> variables_set_by(const Instruction& control) const {
    std::set<InstructionId> variables;
    std::vector<const Instruction*> work = {&control};
    while (!work.empty()) {
      const Instruction& next = *work.back();
      work.pop_back();
      if (next.opcode == Opcode::Set && values_[next.operands[0]] != nullptr)
        variables.insert(next.operands[0]);
      if (next.block == kAbsent) continue;
      for (int32_t block = next.block; block <= next.block + (next.opcode == Opcode::If ? 1 : 0);
           ++block)
        for (const InstructionId id : source_.blocks[block])
          work.push_back(&source_.instructions[id]);
    }
    return {variables.begin(), variables.end()};
  }

  Edge edge(const std::vector<InstructionId>& variables) const {
    Edge result = {.from = LLVMGetInsertBlock(builder())};
    for (const InstructionId variable : variables) result.values.push_back(values_[variable]);
    return result;
  }

  void assign(const std::vector<InstructionId>& variables,
              const std::vector<LLVMValueRef>& values) {
    for (size_t i = 0; i < variables.size(); ++i) values_[variables[i]] = values[i];
  }

  static void add_incoming(const std::vector<LLVMValueRef>& phis, Edge edge) {
    for (size_t i = 0; i < phis.size(); ++i)
      LLVMAddIncoming(phis[i], &edge.values[i], &edge.from, 1);
  }

  std::vector<LLVMValueRef> meet(const std::vector<InstructionId>& variables, const Edge& first) {
    std::vector<LLVMValueRef> phis;
    phis.reserve(variables.size());
    for (LLVMValueRef incoming : first.values)
      phis.push_back(LLVMBuildPhi(builder(), LLVMTypeOf(incoming), ""));
    add_incoming(phis, first);
    assign(variables, phis);
    return phis;
  }

  // Tests at the bottom, so that an iteration takes one branch.
  void lower_loop(InstructionId id) {
    const Instruction& header = source_.instructions[id];
    const auto [begin, end, next] = header.operands;
    std::vector<InstructionId> carried = variables_set_by(header);
    carried.push_back(id);
    LLVMBasicBlockRef body = new_block();
    LLVMBasicBlockRef after = LLVMCreateBasicBlockInContext(context_, "");
    const auto branch_on_counter = [&] {
      LLVMValueRef more = LLVMBuildICmp(builder(), LLVMIntSLT, values_[id], value(end), "");
      LLVMBuildCondBr(builder(), more, body, after);
    };

    values_[id] = value(begin);
    const Edge entry = edge(carried);
    const bool always_enters = header.immediate != 0;
    if (always_enters) {
      LLVMBuildBr(builder(), body);
    } else {
      branch_on_counter();
    }
    continue_in(body);
    const std::vector<LLVMValueRef> phis = meet(carried, entry);
    lower_block(header.block);
    values_[id] = value(next);
    const Edge back = edge(carried);
    add_incoming(phis, back);
    branch_on_counter();

    LLVMAppendExistingBasicBlock(function_, after);
    continue_in(after);
    if (!always_enters) add_incoming(meet(carried, entry), back);
  }

  void lower_if(const Instruction& branch) {
    const std::vector<InstructionId> variables = variables_set_by(branch);
    const Edge before = edge(variables);
    const std::array<LLVMBasicBlockRef, 2> arms = {new_block(), new_block()};
    LLVMBasicBlockRef after = LLVMCreateBasicBlockInContext(context_, "");
    LLVMBuildCondBr(builder(), value(branch.operands[0]), arms[0], arms[1]);
    std::array<Edge, 2> exits;
    for (int arm = 0; arm < 2; ++arm) {
      continue_in(arms.at(arm));
      assign(variables, before.values);
      lower_block(branch.block + arm);
      exits.at(arm) = edge(variables);
      LLVMBuildBr(builder(), after);
    }
    LLVMAppendExistingBasicBlock(function_, after);
    continue_in(after);
    add_incoming(meet(variables, exits[0]), exits[1]);
  }

  const loop::Function& source_;
  LLVMValueRef function_;
  LLVMContextRef context_;
  const InstructionLowering& instructions_;
  std::vector<bool> live_;
  std::vector<LLVMValueRef> values_;
};

}  // namespace

void to_llvm_ir(const loop::Function& function, const std::string& name, const Target& target,
                LLVMModuleRef module) {
  if (target.gpu) {
    FunctionLowering(function, GpuInstructionLowering(module, name, target, function)).lower();
  } else {
    FunctionLowering(function, InstructionLowering(module, name, target)).lower();
  }
}

}  // namespace onnxc::codegen
