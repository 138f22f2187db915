#include "codegen/loop/builder.h"

#include <algorithm>
#include <bit>
#include <span>
#include <unordered_set>
#include <utility>

#include "base/support/diagnostic.h"
#include "codegen/loop/arithmetic.h"

namespace onnxc::codegen::loop {
namespace {

Instruction make(Opcode opcode, Type type, std::initializer_list<Expr> operands,
                 int64_t immediate) {
  Instruction instruction{.opcode = opcode, .type = type, .immediate = immediate};
  std::transform(operands.begin(), operands.end(), instruction.operands.begin(),
                 [](Expr operand) { return operand.id(); });
  return instruction;
}

// A constant step becomes part of the memory instruction, and takes no register.
std::pair<Expr, int64_t> split_displacement(Expr pointer) {
  if (pointer.instruction().opcode == Opcode::Advance) {
    if (const auto count = pointer.operand(1).constant())
      return {pointer.operand(0), *count * pointer.instruction().immediate};
  }
  return {pointer, 0};
}

}  // namespace

Instruction Expr::instruction() const { return builder_->function().instructions.at(id_); }

std::optional<int64_t> Expr::constant() const {
  const Instruction self = instruction();
  if (self.opcode != Opcode::Constant || is_float(self.type.scalar)) return std::nullopt;
  return self.immediate;
}

Variable::Variable(Expr first_value)
    : variable_(first_value.builder().effect(Opcode::Variable, first_value.type(), {first_value})) {
}

Expr Variable::get() const {
  return variable_.builder().effect(Opcode::Get, variable_.type(), {variable_});
}

void Variable::set(Expr value) const {
  value = splat(value, variable_.lanes());
  ONNXC_CHECK(value.type() == variable_.type());
  variable_.builder().effect(Opcode::Set, {}, {variable_, value});
}

Builder::Builder(bool is_for_gpu) : is_for_gpu_(is_for_gpu) {
  scopes_.push_back({.block = new_block(), .is_loop = false});
}

Expr Builder::integer(Type type, int64_t value) {
  ONNXC_CHECK(!is_float(type.scalar));
  const int spare_bits = 64 - bit_width(type.scalar);
  const int64_t wrapped =
      static_cast<int64_t>(static_cast<uint64_t>(value) << spare_bits) >> spare_bits;
  return pure(Opcode::Constant, type, {}, wrapped);
}

Expr Builder::number(Type type, double value) {
  if (!is_float(type.scalar)) return integer(type, static_cast<int64_t>(value));
  return pure(Opcode::Constant, type, {}, std::bit_cast<int64_t>(value));
}

Expr Builder::index(Dim dim) {
  if (dim.is_constant() && (!least_parameter_ || dim.constant() < *least_parameter_))
    return integer({Scalar::I64}, dim.constant());
  const auto [entry, is_new] = indices_.try_emplace(dim);
  if (is_new) entry->second = parameter(dim);
  return entry->second;
}

Expr Builder::parameter(Dim dim) {
  parameters_.push_back(dim);
  return pure(Opcode::Parameter, {Scalar::I64}, {}, std::ssize(parameters_) - 1);
}

Expr Builder::load(Type type, Expr pointer, Expr mask) {
  const auto [base, displacement] = split_displacement(pointer);
  return effect(Opcode::Load, type, {base, mask}, displacement);
}

void Builder::store(Expr pointer, Expr value, Expr mask) {
  const auto [base, displacement] = split_displacement(pointer);
  effect(Opcode::Store, {}, {base, value, mask}, displacement);
}

void Builder::prefetch(Expr pointer) {
  const auto [base, displacement] = split_displacement(pointer);
  effect(Opcode::Prefetch, {}, {base}, displacement);
}

void Builder::loop(Expr begin, Expr end, int64_t step, const std::function<void(Expr)>& body) {
  const auto first = begin.constant();
  const auto limit = end.constant();
  if (first && limit && *limit - *first <= step) {
    if (*first < *limit) body(begin);
    return;
  }
  loop_by(begin, end, [&](Expr i) {
    body(i);
    return i + step;
  });
}

void Builder::loop_by(Expr begin, Expr end, const std::function<Expr(Expr)>& body) {
  const auto enters = (begin < end).constant();
  if (enters == 0) return;
  Instruction header = make(Opcode::Loop, begin.type(), {begin, end}, enters ? 1 : 0);
  header.block = new_block();
  const InstructionId id = create(header, innermost() + 1);
  within(header.block, true, [&] {
    const InstructionId next = body({this, id}).id();
    function_.instructions[id].operands[2] = next;
  });
  append(id, innermost());  // After all that was hoisted out of it.
}

void Builder::when(Expr condition, const std::function<void()>& then,
                   const std::function<void()>& otherwise) {
  if (const auto known = condition.constant()) {
    const auto& taken = *known != 0 ? then : otherwise;
    if (taken) taken();
    return;
  }
  Instruction branch = make(Opcode::If, {}, {condition}, 0);
  branch.block = new_block();
  const int32_t else_block = new_block();
  within(branch.block, false, then);
  if (otherwise) within(else_block, false, otherwise);
  append(create(branch, innermost()), innermost());
}

void Builder::call(const Function& function, const Arguments& arguments) {
  std::vector<Expr> values(function.instructions.size());
  const auto passed = [&](const Instruction& instruction) {
    if (instruction.opcode == Opcode::Buffer) return arguments.buffers.at(instruction.immediate);
    if (instruction.opcode == Opcode::Parameter)
      return arguments.parameters.at(instruction.immediate);
    if (instruction.opcode == Opcode::Scratch) return arguments.scratch;
    if (instruction.opcode == Opcode::BlockNumber) return convert(arguments.block, Scalar::I32);
    if (instruction.opcode == Opcode::TaskBegin && arguments.first_task)
      return arguments.first_task;
    if (instruction.opcode == Opcode::TaskBegin)  // What a block's own 32 bits do not hold.
      return arguments.block ? (arguments.block >> 32) << 32 : index(0);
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

void Builder::interleave(int count, const std::function<void(int)>& body) {
  const int32_t block = scopes_.back().block;
  const size_t start = function_.blocks[block].size();
  std::vector<std::pair<size_t, size_t>> chains;
  for (int i = 0; i < count; ++i) {
    const size_t first = function_.blocks[block].size();
    body(i);
    chains.emplace_back(first, function_.blocks[block].size());
  }
  std::vector<InstructionId>& order = function_.blocks[block];
  const auto branches = [&](InstructionId id) {
    return function_.instructions[id].block != kAbsent;
  };
  const auto added = std::span(order).subspan(start);
  if (std::ranges::any_of(added, branches)) return;

  // A chain waits for what it shares with an earlier one.
  std::unordered_set<InstructionId> waiting(added.begin(), added.end());
  std::vector<InstructionId> dealt;
  while (!waiting.empty()) {
    for (auto& [next, end] : chains) {
      if (next == end) continue;
      const auto& operands = function_.instructions[order[next]].operands;
      if (std::ranges::any_of(operands, [&](InstructionId id) { return waiting.contains(id); }))
        continue;
      waiting.erase(dealt.emplace_back(order[next++]));
    }
  }
  std::copy(dealt.begin(), dealt.end(), added.begin());
}

Expr Builder::pure(Opcode opcode, Type type, std::initializer_list<Expr> operands,
                   int64_t immediate) {
  return add_pure(make(opcode, type, operands, immediate));
}

Expr Builder::add_pure(const Instruction& instruction) {
  if (const auto found = shared_.find(instruction); found != shared_.end())
    return {this, found->second};
  int depth = 0;
  for (const InstructionId operand : instruction.operands)
    if (operand != kAbsent) depth = std::max(depth, depths_[operand]);
  // Leaving a branch pays only where it leaves a loop too.
  while (instruction.operands[0] != kAbsent && depth < innermost() && !scopes_[depth + 1].is_loop)
    ++depth;
  const InstructionId id = create(instruction, depth);
  append(id, depth);
  shared_.emplace(instruction, id);
  scopes_[depth].shared.push_back(id);
  return {this, id};
}

Expr Builder::effect(Opcode opcode, Type type, std::initializer_list<Expr> operands,
                     int64_t immediate) {
  return add_effect(make(opcode, type, operands, immediate));
}

Expr Builder::add_effect(const Instruction& instruction) {
  const InstructionId id = create(instruction, innermost());
  append(id, innermost());
  return {this, id};
}

size_t Builder::InstructionHash::operator()(const Instruction& instruction) const {
  uint64_t hash = static_cast<uint64_t>(instruction.immediate);
  const auto mix = [&hash](int64_t part) {
    hash = (std::rotl(hash, 23) ^ static_cast<uint64_t>(part)) * 0x9e3779b97f4a7c15;
  };
  mix(static_cast<int>(instruction.opcode));
  for (const InstructionId operand : instruction.operands) mix(operand);
  return hash;
}

InstructionId Builder::create(const Instruction& instruction, int depth) {
  function_.instructions.push_back(instruction);
  depths_.push_back(depth);
  return static_cast<InstructionId>(depths_.size()) - 1;
}

int32_t Builder::new_block() {
  function_.blocks.emplace_back();
  return static_cast<int32_t>(function_.blocks.size()) - 1;
}

void Builder::within(int32_t block, bool is_loop, const std::function<void()>& build) {
  scopes_.push_back({.block = block, .is_loop = is_loop});
  build();
  for (const InstructionId id : scopes_.back().shared) shared_.erase(function_.instructions[id]);
  scopes_.pop_back();
}

void Builder::append(InstructionId id, int depth) {
  function_.blocks[scopes_.at(depth).block].push_back(id);
}

}  // namespace onnxc::codegen::loop
