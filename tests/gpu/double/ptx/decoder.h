// Turns the statements of one entry into instructions. Each family of opcodes has a function that
// takes the modifiers that it understands; any that are left over are an error.
#pragma once

#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "ptx/fault.h"
#include "ptx/kernel.h"

namespace onnxc::cuda_double {

struct Type {
  enum class Kind : uint8_t { Bits, Unsigned, Signed, Predicate, Float, Halves, Bf16, Bf16s, Tf32 };
  Kind kind;
  int bits;

  bool is_integer() const { return kind <= Kind::Signed; }
  bool is_signed() const { return kind == Kind::Signed; }
  bool operator==(const Type&) const = default;
};
inline constexpr Type kF16{Type::Kind::Float, 16};
inline constexpr Type kF32{Type::Kind::Float, 32};
inline constexpr Type kF64{Type::Kind::Float, 64};
std::optional<Type> type_named(std::string_view name);

struct Operand {
  enum class Form : uint8_t { Register, Number, Label, Sink, Vector, Pair };
  Form form = Form::Number;
  bool is_address = false;  // It stood in brackets.
  bool is_negated = false;
  int bits = 0;  // A register's, or a floating-point literal's.
  Slot slot = kNoSlot;
  uint64_t value = 0;  // Also the offset from a register.
  std::string_view name;
  std::vector<Operand> parts;
};

struct Statement {
  int line = 0;
  std::optional<Operand> guard;
  std::string_view opcode;
  std::vector<std::string_view> modifiers;
  std::vector<Operand> operands;
};

// A function of the lanes of some registers, with the bits that those have: see lanewise.h.
struct Operation {
  Compute compute = nullptr;
  int result_bits = 0;
  std::vector<int> source_bits;
};

class Decoder {
 public:
  explicit Decoder(Kernel& kernel) : kernel_(kernel) {}

  Slot new_register(int bits);
  void define_label(std::string_view name);
  void decode(Statement statement);
  void finish();

  // ---- For the families
  Kernel& kernel() { return kernel_; }
  std::string_view opcode() const { return statement_.opcode; }
  const Operand& operand(size_t index);
  size_t operand_count() const { return statement_.operands.size(); }
  // The registers of a vector, or else the operand itself.
  std::span<const Operand> elements(size_t index, size_t count);

  bool take(std::string_view modifier);
  // Its position among the choices, or -1.
  int take_any(std::initializer_list<std::string_view> choices);
  Type take_type();
  std::optional<Type> last_type() const;
  static void expect(bool holds, const char* otherwise = "the double does not know this form");

  Slot constant(uint64_t value, int bits = 32);
  Slot source(const Operand& operand, int bits);
  Slot result(const Operand& operand, int bits);
  // ld, st and cvt may name a register that is wider than their type.
  Slot low_bits(const Operand& operand, int bits);
  Slot temporary(int bits);  // For this statement.

  void add(Instruction instruction);
  void compute(Slot result, const Operation& operation, std::span<const Slot> sources);
  Slot apply(const Operation& operation, std::initializer_list<Slot> sources);
  void assign(const Operand& to, const Operation& operation, std::initializer_list<Slot> sources);
  // The first operand takes the operation's result for the others.
  void compute(const Operation& operation);

 private:
  bool decode_control();

  Kernel& kernel_;
  Statement statement_;
  size_t operands_used_ = 0;
  std::array<std::vector<Slot>, 2> temporaries_;  // Narrow and wide.
  std::array<size_t, 2> temporaries_used_{};
  std::map<std::string_view, int> labels_;
  std::vector<std::pair<size_t, std::string_view>> branches_;
};

// Each says whether the statement was of its family.
bool decode_access(Decoder& d);
bool decode_async_copy(Decoder& d);
bool decode_comparison(Decoder& d);
bool decode_conversion(Decoder& d);
bool decode_float(Decoder& d);
bool decode_integer(Decoder& d);
bool decode_matrix(Decoder& d);
bool decode_move(Decoder& d);
bool decode_warp_operation(Decoder& d);

// Sets the source and the immediate at `index`. The instruction must have its `bytes`.
void decode_address(Decoder& d, const Operand& address, Space space, Instruction& instruction,
                    int index);
// Extends or cuts an integer to fill a register of so many bits.
Operation resize(Type from, int bits);
Operation copy(int bits);

}  // namespace onnxc::cuda_double
