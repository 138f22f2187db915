#include "ptx/decoder.h"

#include <algorithm>
#include <utility>

#include "ptx/lanewise.h"

namespace onnxc::cuda_double {

using Form = Operand::Form;

std::optional<Type> type_named(std::string_view name) {
  using enum Type::Kind;
  static constexpr std::pair<std::string_view, Type> kTypes[] = {
      {"b32", {Bits, 32}},      {"f32", kF32},           {"s32", {Signed, 32}},
      {"b64", {Bits, 64}},      {"s64", {Signed, 64}},   {"u32", {Unsigned, 32}},
      {"u64", {Unsigned, 64}},  {"b16", {Bits, 16}},     {"s16", {Signed, 16}},
      {"u16", {Unsigned, 16}},  {"b8", {Bits, 8}},       {"s8", {Signed, 8}},
      {"u8", {Unsigned, 8}},    {"f16", kF16},           {"f64", kF64},
      {"pred", {Predicate, 1}}, {"f16x2", {Halves, 32}}, {"bf16", {Bf16, 16}},
      {"bf16x2", {Bf16s, 32}},  {"tf32", {Tf32, 32}}};
  for (const auto& [known, type] : kTypes)
    if (known == name) return type;
  return std::nullopt;
}

Operation make_operation(Compute compute, int result_bits, std::initializer_list<int> source_bits) {
  return {compute, result_bits, source_bits};
}

void Decoder::expect(bool holds, const char* otherwise) {
  require(holds, CUDA_ERROR_INVALID_PTX, "{}", otherwise);
}

Slot Decoder::new_register(int bits) {
  const Slot slot = kernel_.register_bytes;
  kernel_.register_bytes += bits == 64 ? 2 * kSlotBytes : kSlotBytes;
  return slot;
}

void Decoder::define_label(std::string_view name) {
  expect(labels_.emplace(name, kernel_.instructions.size()).second, "a label is defined twice");
}

void Decoder::decode(Statement statement) {
  statement_ = std::move(statement);
  operands_used_ = 0;
  temporaries_used_ = {};
  expect(decode_control() || decode_access(*this) || decode_async_copy(*this) ||
             decode_move(*this) || decode_conversion(*this) || decode_comparison(*this) ||
             decode_matrix(*this) || decode_warp_operation(*this) || decode_float(*this) ||
             decode_integer(*this),
         "the double does not know this instruction");
  if (!statement_.modifiers.empty())
    fail(CUDA_ERROR_INVALID_PTX, "the double does not know .{} here", statement_.modifiers[0]);
  expect(operands_used_ == operand_count(), "too many operands");
}

bool Decoder::decode_control() {
  using enum Instruction::Kind;
  if (opcode() == "bra") {
    take("uni");
    expect(operand(0).form == Form::Label);
    branches_.emplace_back(kernel_.instructions.size(), operand(0).name);
    add({.kind = Branch});
  } else if (opcode() == "ret" || opcode() == "exit") {
    add({.kind = Exit});
  } else if (opcode() == "trap") {
    add({.execute = [](const Instruction&, Block&, Warp&, Lanes) {
      fail(CUDA_ERROR_LAUNCH_FAILED, "the kernel trapped");
    }});
  } else if ((opcode() == "bar" || opcode() == "barrier") &&
             std::ranges::count(statement_.modifiers, "warp") == 0) {
    take("cta");
    expect(take("sync") && (opcode() == "bar" || take("aligned")));
    expect(operand(0).form == Form::Number && operand(0).value < 16);
    kernel_.has_barrier = true;
    add({.kind = Barrier});
  } else {
    return false;
  }
  return true;
}

void Decoder::finish() {
  kernel_.instructions.push_back({.kind = Instruction::Kind::Exit, .line = statement_.line});
  for (const auto& [branch, label] : branches_) {
    require(labels_.contains(label), CUDA_ERROR_INVALID_PTX, "there is no label {}", label);
    kernel_.instructions[branch].immediates[0] = labels_.at(label);
  }
}

const Operand& Decoder::operand(size_t index) {
  expect(index < operand_count(), "too few operands");
  operands_used_ = std::max(operands_used_, index + 1);
  return statement_.operands[index];
}

std::span<const Operand> Decoder::elements(size_t index, size_t count) {
  const Operand& whole = operand(index);
  const auto parts = whole.form == Form::Vector ? std::span(whole.parts) : std::span(&whole, 1);
  expect(parts.size() == count, "a vector has the wrong length");
  return parts;
}

bool Decoder::take(std::string_view modifier) {
  const auto found = std::ranges::find(statement_.modifiers, modifier);
  if (found == statement_.modifiers.end()) return false;
  statement_.modifiers.erase(found);
  return true;
}

int Decoder::take_any(std::initializer_list<std::string_view> choices) {
  for (const std::string_view& choice : choices)
    if (take(choice)) return static_cast<int>(&choice - choices.begin());
  return -1;
}

Type Decoder::take_type() {
  for (const std::string_view modifier : statement_.modifiers) {
    if (const std::optional<Type> type = type_named(modifier)) {
      take(modifier);
      return *type;
    }
  }
  fail(CUDA_ERROR_INVALID_PTX, "the double finds no type that it knows");
}

std::optional<Type> Decoder::last_type() const {
  return statement_.modifiers.empty() ? std::nullopt : type_named(statement_.modifiers.back());
}

Slot Decoder::constant(uint64_t value, int bits) {
  const bool is_wide = bits == 64;
  if (!is_wide) value = bits == 1 ? uint32_t{value != 0} : static_cast<uint32_t>(value);
  const auto [found, is_new] = kernel_.constants.try_emplace({value, is_wide});
  if (is_new) {
    kernel_.constant_bytes += is_wide ? 2 * kSlotBytes : kSlotBytes;
    found->second = -kernel_.constant_bytes;
  }
  return found->second;
}

Slot Decoder::source(const Operand& operand, int bits) {
  if (operand.form == Form::Number) {
    expect(operand.bits == 0 || operand.bits == bits, "a literal has the wrong width");
    return constant(operand.value, bits);
  }
  expect(operand.form == Form::Register, "expected a declared register or a number");
  expect(operand.bits == bits, "a register has the wrong width");
  return operand.is_negated ? apply(lanewise([](bool a) { return !a; }), {operand.slot})
                            : operand.slot;
}

Slot Decoder::result(const Operand& operand, int bits) {
  if (operand.form == Form::Sink) return temporary(bits);
  expect(operand.form == Form::Register, "expected a declared register");
  expect(operand.bits == bits, "a register has the wrong width");
  return operand.slot;
}

Slot Decoder::low_bits(const Operand& operand, int bits) {
  if (operand.form != Form::Register || operand.bits <= bits) return source(operand, bits);
  if (operand.bits < 64) return operand.slot;
  return apply(resize({Type::Kind::Bits, 64}, 32), {operand.slot});
}

Slot Decoder::temporary(int bits) {
  const int pool = bits == 64 ? 1 : 0;
  if (temporaries_used_[pool] == temporaries_[pool].size())
    temporaries_[pool].push_back(new_register(bits));
  return temporaries_[pool][temporaries_used_[pool]++];
}

void Decoder::add(Instruction instruction) {
  instruction.line = statement_.line;
  if (statement_.guard) {
    instruction.guard = result(*statement_.guard, 1);
    instruction.is_guard_negated = statement_.guard->is_negated;
  }
  kernel_.instructions.push_back(instruction);
}

void Decoder::compute(Slot result, const Operation& operation, std::span<const Slot> sources) {
  Instruction instruction{.kind = Instruction::Kind::Compute,
                          .is_wide = operation.result_bits == 64,
                          .compute = operation.compute,
                          .results = {result}};
  std::ranges::copy(sources, instruction.sources.begin());
  add(instruction);
}

Slot Decoder::apply(const Operation& operation, std::initializer_list<Slot> sources) {
  const Slot slot = temporary(operation.result_bits);
  compute(slot, operation, sources);
  return slot;
}

void Decoder::assign(const Operand& to, const Operation& operation,
                     std::initializer_list<Slot> sources) {
  compute(result(to, operation.result_bits), operation, sources);
}

void Decoder::compute(const Operation& operation) {
  std::vector<Slot> sources;
  for (const int bits : operation.source_bits)
    sources.push_back(source(operand(sources.size() + 1), bits));
  compute(result(operand(0), operation.result_bits), operation, sources);
}

}  // namespace onnxc::cuda_double
