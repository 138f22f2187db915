// Writes a loop::Function.
//
// Arithmetic is folded, shared, and placed outside every loop that it does not depend on, so a
// generator may write an expression where it is used. Loads, stores and variables stay in place.
// An operand with one lane is splat to fit the others.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <unordered_map>
#include <vector>

#include "codegen/loop/function.h"
#include "ir/dim.h"

namespace onnxc::codegen::loop {

class Builder;

class Expr {
 public:
  Expr() = default;
  Expr(Builder* builder, InstructionId id) : builder_(builder), id_(id) {}

  explicit operator bool() const { return builder_ != nullptr; }
  Builder& builder() const { return *builder_; }
  InstructionId id() const { return id_; }
  Instruction instruction() const;
  Type type() const { return instruction().type; }
  Scalar scalar() const { return type().scalar; }
  int lanes() const { return type().lanes; }
  Expr operand(int index) const { return {builder_, instruction().operands.at(index)}; }
  std::optional<int64_t> constant() const;  // Of an integer or a bit.

 private:
  Builder* builder_ = nullptr;
  InstructionId id_ = kAbsent;
};

// Lives in a register. It is valid in the block that made it.
class Variable {
 public:
  explicit Variable(Expr first_value);
  Expr get() const;
  void set(Expr value) const;

 private:
  Expr variable_;
};

// For a call of all the tasks of a function.
struct Arguments {
  std::vector<Expr> buffers;
  std::vector<Expr> parameters;
  Expr scratch;
  Expr tasks;
  Expr block;       // On a GPU, the i64 number that the function sees as its block's.
  Expr first_task;  // If set, those before it are left out.
};

class Builder {
 public:
  explicit Builder(bool is_for_gpu = false);
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  Expr integer(Type type, int64_t value);
  Expr number(Type type, double value);  // Of any type.
  Expr index(Dim dim);      // An i64: a constant, or a parameter that the plan computes.
  Expr parameter(Dim dim);  // An i64 parameter of its own, even for a constant.
  // From now on `index` makes parameters of larger constants too, so that more kernels are alike.
  void take_as_parameters(int64_t least_constant) { least_parameter_ = least_constant; }
  Expr lane_numbers(Type type) { return pure(Opcode::LaneNumbers, type, {}); }
  Expr buffer(int number) { return pure(Opcode::Buffer, {Scalar::Pointer}, {}, number); }
  Expr scratch() { return pure(Opcode::Scratch, {Scalar::Pointer}, {}); }
  Expr task_begin() { return pure(Opcode::TaskBegin, {Scalar::I64}, {}); }
  Expr task_end() { return pure(Opcode::TaskEnd, {Scalar::I64}, {}); }

  Expr load(Type type, Expr pointer, Expr mask = {});
  void store(Expr pointer, Expr value, Expr mask = {});
  void prefetch(Expr pointer);
  void fail(int32_t status) { effect(Opcode::Return, {}, {}, status); }

  // The counter has the type of the bounds: i64 or i32.
  // for (i = begin; i < end; i += step) body(i)
  void loop(Expr begin, Expr end, int64_t step, const std::function<void(Expr)>& body);
  void loop(Expr count, const std::function<void(Expr)>& body) {
    loop(integer(count.type(), 0), count, 1, body);
  }
  // for (i = begin; i < end;) i = body(i)
  void loop_by(Expr begin, Expr end, const std::function<Expr(Expr)>& body);
  void when(Expr condition, const std::function<void()>& then,
            const std::function<void()>& otherwise = {});

  void call(const Function& function, const Arguments& arguments);  // Inline.
  // Calls `body` with 0 to count - 1 and deals their instructions out in turn, so that long chains
  // of them overlap. No call may read what another writes.
  void interleave(int count, const std::function<void(int)>& body);

  // For codegen/loop/arithmetic.h and Variable.
  Expr pure(Opcode opcode, Type type, std::initializer_list<Expr> operands, int64_t immediate = 0);
  Expr effect(Opcode opcode, Type type, std::initializer_list<Expr> operands,
              int64_t immediate = 0);

  bool is_for_gpu() const { return is_for_gpu_; }
  const Function& function() const { return function_; }
  const std::vector<Dim>& parameters() const { return parameters_; }

 private:
  struct Scope {
    int32_t block;
    bool is_loop;
    std::vector<InstructionId> shared;  // What `shared_` forgets when the scope ends.
  };
  struct InstructionHash {
    size_t operator()(const Instruction& instruction) const;
  };

  Expr add_pure(const Instruction& instruction);
  Expr add_effect(const Instruction& instruction);
  InstructionId create(const Instruction& instruction, int depth);
  int32_t new_block();
  void within(int32_t block, bool is_loop, const std::function<void()>& build);
  void append(InstructionId id, int depth);
  int innermost() const { return static_cast<int>(scopes_.size()) - 1; }

  bool is_for_gpu_;
  Function function_;
  std::vector<Dim> parameters_;
  std::unordered_map<Dim, Expr, DimHash> indices_;
  std::optional<int64_t> least_parameter_;
  std::vector<int> depths_;  // For each instruction, the innermost scope that it depends on.
  std::vector<Scope> scopes_;
  std::unordered_map<Instruction, InstructionId, InstructionHash> shared_;
};

}  // namespace onnxc::codegen::loop
