#include "codegen/loop/print.h"

#include <fmt/core.h>

#include <bit>
#include <iterator>

namespace onnxc::codegen::loop {
namespace {

// Both in the order of the enumerators.
constexpr const char* kScalarWords[] = {"void", "bit", "i8",  "i16",  "i32", "i64",
                                        "f16",  "f32", "f64", "tile", "ptr", "shared"};
static_assert(std::size(kScalarWords) == static_cast<size_t>(Scalar::Shared) + 1);
// clang-format off
constexpr const char* kOpcodeWords[] = {
    "constant", "lane_numbers", "buffer", "parameter", "scratch", "task_begin", "task_end",
    "thread_number", "block_number", "step_number", "shared_memory", "add", "subtract",
    "multiply", "divide", "divide_unsigned", "min", "min_unsigned", "max", "max_unsigned", "and",
    "or", "xor", "shift_left", "shift_right", "shift_right_unsigned", "negate", "abs", "sqrt",
    "floor", "ceil", "round", "multiply_add", "equal", "not_equal", "less", "less_unsigned",
    "less_or_equal", "less_or_equal_unsigned", "select", "dot_pairs", "dot_mixed_bytes",
    "dot_signed_bytes", "dot_bf16", "dot_nibbles", "dot_short_sum", "settle_short_sum", "convert",
    "convert_unsigned", "convert_saturating", "convert_saturating_unsigned", "bitcast",
    "round_to_bytes",
    "round_to_tf32", "round_to_bf16", "rough_exp2", "splat", "extract", "insert", "part",
    "join", "zip_even", "zip_odd", "permute", "look_up", "advance",
    "call_import", "load", "store", "prefetch", "zero_tile", "load_tile", "store_tile",
    "barrier", "warp_barrier", "shuffle",
    "copy_async", "commit_copies", "wait_for_copies", "load_matrices", "matrix_multiply",
    "atomic", "fence", "variable", "get", "set", "loop", "if", "return"};
// clang-format on
static_assert(std::size(kOpcodeWords) == static_cast<size_t>(Opcode::Return) + 1);

std::string immediate_text(const Instruction& instruction) {
  const int64_t immediate = instruction.immediate;
  const Opcode opcode = instruction.opcode;
  if (opcode == Opcode::Constant && is_float(instruction.type.scalar))
    return fmt::format(" {}", std::bit_cast<double>(immediate));
  if (opcode == Opcode::Constant) return fmt::format(" {}", immediate);
  const bool is_a_number = opcode == Opcode::Buffer || opcode == Opcode::Parameter ||
                           opcode == Opcode::Extract || opcode == Opcode::Insert ||
                           opcode == Opcode::Part || opcode == Opcode::CallImport;
  return immediate != 0 || is_a_number ? fmt::format(" #{}", immediate) : "";
}

std::string plain_text(InstructionId id, const Instruction& instruction) {
  std::string text = kOpcodeWords[static_cast<size_t>(instruction.opcode)];
  for (const InstructionId operand : instruction.operands)
    if (operand != kAbsent) text += fmt::format(" v{}", operand);
  text += immediate_text(instruction);
  const auto [scalar, lanes] = instruction.type;
  if (scalar == Scalar::Void) return text;
  return fmt::format("v{} = {} : {}{}", id, text, kScalarWords[static_cast<size_t>(scalar)],
                     lanes == 1 ? "" : fmt::format("x{}", lanes));
}

void print_block(const Function& function, int32_t block, int depth, std::string& text) {
  const auto line = [&](std::string_view words) {
    text += fmt::format("{:{}}{}\n", "", 2 * depth, words);
  };
  for (const InstructionId id : function.blocks[block]) {
    const Instruction& instruction = function.instructions[id];
    const auto [first, second, third] = instruction.operands;
    if (instruction.opcode == Opcode::Loop) {
      line(fmt::format("loop v{} from v{} to v{} {{", id, first, second));
      print_block(function, instruction.block, depth + 1, text);
      line(fmt::format("}} next v{}", third));
    } else if (instruction.opcode == Opcode::If) {
      line(fmt::format("if v{} {{", first));
      print_block(function, instruction.block, depth + 1, text);
      if (!function.blocks[instruction.block + 1].empty()) line("} else {");
      print_block(function, instruction.block + 1, depth + 1, text);
      line("}");
    } else {
      line(plain_text(id, instruction));
    }
  }
}

}  // namespace

std::string print(const Function& function) {
  std::string text;
  if (const Launch& launch = function.launch; launch.threads != 0)
    text = fmt::format("threads {} shared {}\n", launch.threads, launch.shared_bytes);
  print_block(function, 0, 0, text);
  return text;
}

}  // namespace onnxc::codegen::loop
