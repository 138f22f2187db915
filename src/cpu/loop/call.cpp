// Writes one function into another.
#include "cpu/loop/builder.h"

namespace onnxc::cpu::loop {

void Builder::call(const Function& function, const Arguments& arguments) {
  std::vector<Expr> values(function.instructions.size());
  const auto passed = [&](const Instruction& instruction) {
    if (instruction.opcode == Opcode::Buffer) return arguments.buffers.at(instruction.immediate);
    if (instruction.opcode == Opcode::Parameter)
      return arguments.parameters.at(instruction.immediate);
    if (instruction.opcode == Opcode::Scratch) return arguments.scratch;
    if (instruction.opcode == Opcode::TaskBegin) return index(0);
    return instruction.opcode == Opcode::TaskEnd ? arguments.tasks : Expr();
  };
  const std::function<void(int32_t)> copy_block = [&](int32_t block) {
    for (const InstructionId id : function.blocks[block]) {
      Instruction instruction = function.instructions[id];
      const auto operand = [&](int i) { return values[instruction.operands[i]]; };
      if (instruction.opcode == Opcode::Loop) {
        loop_by(operand(0), operand(1), [&](Expr counter) {
          values[id] = counter;
          copy_block(instruction.block);
          return operand(2);
        });
      } else if (instruction.opcode == Opcode::If) {
        when(
            operand(0), [&] { copy_block(instruction.block); },
            [&] { copy_block(instruction.block + 1); });
      } else if (const Expr argument = passed(instruction)) {
        values[id] = argument;
      } else {
        for (InstructionId& used : instruction.operands)
          if (used != kAbsent) used = values[used].id();
        values[id] =
            instruction.opcode < Opcode::Load ? add_pure(instruction) : add_effect(instruction);
      }
    }
  };
  copy_block(0);
}

}  // namespace onnxc::cpu::loop
