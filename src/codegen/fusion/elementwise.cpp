#include "codegen/fusion/elementwise.h"

#include <limits>
#include <optional>

#include "codegen/loop/arithmetic.h"

namespace onnxc::codegen {
namespace {

using loop::Expr;
using loop::Opcode;
using loop::Scalar;

Opcode by_sign(DType dtype, Opcode with_sign, Opcode without) {
  return is_float(dtype) || is_signed_integer(dtype) ? with_sign : without;
}

Expr emit_sign(Expr x, DType dtype) {
  if (!is_float(dtype) && !is_signed_integer(dtype))
    return apply(Opcode::MinUnsigned, x, like(x, 1));
  return select(0 < x, like(x, 1), select(x < 0, like(x, -1), x + 0));  // -0 gives 0.
}

Expr emit_unary(UnaryOp op, Expr x, DType dtype) {
  const auto imported = [&](runtime::Import function) { return call_import(function, x, x); };
  const bool single = x.scalar() == Scalar::F32;
  switch (op) {
    case UnaryOp::Negate:
      return -x;
    case UnaryOp::Abs:
      return is_float(dtype) || is_signed_integer(dtype) ? abs(x) : x;
    case UnaryOp::Sign:
      return emit_sign(x, dtype);
    case UnaryOp::Not:
      return ~x;
    case UnaryOp::Floor:
      return is_float(dtype) ? apply(Opcode::Floor, x) : x;
    case UnaryOp::Ceil:
      return is_float(dtype) ? apply(Opcode::Ceil, x) : x;
    case UnaryOp::Round:
      return is_float(dtype) ? apply(Opcode::Round, x) : x;
    case UnaryOp::Sqrt:
      return apply(Opcode::Sqrt, x);
    case UnaryOp::Exp:
      return single ? exp(x) : imported(runtime::Import::Exp);
    case UnaryOp::Expm1:
      return single ? expm1(x) : imported(runtime::Import::Expm1);
    case UnaryOp::Log:
      return single ? log(x) : imported(runtime::Import::Log);
    case UnaryOp::Log1p:
      return single ? log1p(x) : imported(runtime::Import::Log1p);
    case UnaryOp::Sigmoid:
      return single ? sigmoid(x) : 1 / (1 + call_import(runtime::Import::Exp, -x, x));
    case UnaryOp::Tanh:
      return single ? tanh(x) : imported(runtime::Import::Tanh);
    case UnaryOp::Erf:
      return single ? erf(x) : imported(runtime::Import::Erf);
    case UnaryOp::Sin:
      return single ? sin(x) : imported(runtime::Import::Sin);
    case UnaryOp::Cos:
      return single ? cos(x) : imported(runtime::Import::Cos);
    case UnaryOp::Tan:
      return imported(runtime::Import::Tan);
    case UnaryOp::Asin:
      return imported(runtime::Import::Asin);
    case UnaryOp::Acos:
      return imported(runtime::Import::Acos);
    case UnaryOp::Atan:
      return imported(runtime::Import::Atan);
    case UnaryOp::Sinh:
      return imported(runtime::Import::Sinh);
    case UnaryOp::Cosh:
      return imported(runtime::Import::Cosh);
    case UnaryOp::Asinh:
      return imported(runtime::Import::Asinh);
    case UnaryOp::Acosh:
      return imported(runtime::Import::Acosh);
    case UnaryOp::Atanh:
      return imported(runtime::Import::Atanh);
  }
  ONNXC_UNREACHABLE();
}

// The CPU traps on a divisor of 0, and on the smallest integer over -1.
Expr divide_integers(Expr a, Expr b, DType dtype) {
  const Expr by_zero = is_equal(b, 0);
  if (!is_signed_integer(dtype))
    return select(by_zero, like(a, 0), quotient(a, select(by_zero, like(b, 1), b)));
  const Expr special = by_zero | is_equal(b, -1);
  return select(special, a * b, a / select(special, like(b, 1), b));
}

Expr power_of_integers(Expr base, Expr exponent, DType dtype) {
  loop::Builder& b = base.builder();
  const int lanes = std::max(base.lanes(), exponent.lanes());
  const loop::Variable product(splat(like(base, 1), lanes));
  const loop::Variable square(base);
  const loop::Variable bits(exponent);
  b.loop(b.index(bit_width(dtype)), [&](Expr) {
    product.set(product.get() * select(is_equal(bits.get() & 1, 0), like(base, 1), square.get()));
    square.set(square.get() * square.get());
    bits.set(bits.get() >> 1);
  });
  if (!is_signed_integer(dtype)) return product.get();
  return select((exponent < 0) & is_not_equal(abs(base), 1), like(base, 0), product.get());
}

Expr emit_shift(BinaryOp op, Expr x, Expr count, DType dtype) {
  const Expr limited = apply(Opcode::MinUnsigned, count, like(count, bit_width(dtype) - 1));
  if (op == BinaryOp::ShiftRight && is_signed_integer(dtype)) return x >> limited;
  const Opcode opcode = op == BinaryOp::ShiftLeft ? Opcode::ShiftLeft : Opcode::ShiftRightUnsigned;
  return select(is_within(count, bit_width(dtype)), apply(opcode, x, limited), like(x, 0));
}

// Opcode::Min and Max keep only a NaN in their first operand.
Expr keeping_nan(Opcode opcode, Expr a, Expr b) {
  const Expr extreme = apply(opcode, a, b);
  return is_float(b.scalar()) ? select(is_not_equal(b, b), b, extreme) : extreme;
}

Expr emit_binary(BinaryOp op, Expr a, Expr b, DType dtype) {
  const bool real = is_float(dtype);
  switch (op) {
    case BinaryOp::Add:
      return dtype == DType::Bool ? a | b : a + b;
    case BinaryOp::Subtract:
      return a - b;
    case BinaryOp::Multiply:
      return a * b;
    case BinaryOp::Divide:
      return real ? a / b : divide_integers(a, b, dtype);
    case BinaryOp::Remainder:
      if (real) return call_import(runtime::Import::Fmod, a, b);
      return select(is_equal(b, 0), like(a, 0), a - (divide_integers(a, b, dtype) * b));
    case BinaryOp::Power:
      return real ? call_import(runtime::Import::Pow, a, b) : power_of_integers(a, b, dtype);
    case BinaryOp::Min:
      return dtype == DType::Bool
                 ? a & b
                 : keeping_nan(by_sign(dtype, Opcode::Min, Opcode::MinUnsigned), a, b);
    case BinaryOp::Max:
      return dtype == DType::Bool
                 ? a | b
                 : keeping_nan(by_sign(dtype, Opcode::Max, Opcode::MaxUnsigned), a, b);
    case BinaryOp::And:
      return a & b;
    case BinaryOp::Or:
      return a | b;
    case BinaryOp::Xor:
      return a ^ b;
    case BinaryOp::ShiftLeft:
    case BinaryOp::ShiftRight:
      return emit_shift(op, a, b, dtype);
  }
  ONNXC_UNREACHABLE();
}

Expr emit_compare(CompareOp op, Expr a, Expr b, DType dtype) {
  switch (op) {
    case CompareOp::Equal:
      return is_equal(a, b);
    case CompareOp::NotEqual:
      return is_not_equal(a, b);
    case CompareOp::Less:
      return apply(by_sign(dtype, Opcode::Less, Opcode::LessUnsigned), a, b);
    case CompareOp::LessOrEqual:
      return apply(by_sign(dtype, Opcode::LessOrEqual, Opcode::LessOrEqualUnsigned), a, b);
  }
  ONNXC_UNREACHABLE();
}

Expr float_to_integer(Expr x, DType to) {
  if (to == DType::U64) {
    return select(x < 0, convert(x, Scalar::I64, Opcode::ConvertSaturating),
                  convert(x, Scalar::I64, Opcode::ConvertSaturatingUnsigned));
  }
  if (to == DType::I64 || to == DType::U32)
    return convert(convert(x, Scalar::I64, Opcode::ConvertSaturating), memory_scalar(to));
  // Only conversions to 32 bits have vector instructions everywhere. ONNX leaves the rest
  // undefined. Whatever a CPU gives for NaN, its low bits are zero. A GPU would saturate.
  if (bit_width(to) < 32 && !x.builder().is_for_gpu())
    return convert(convert(x, Scalar::I32), memory_scalar(to));
  const Expr fits = (-0x1p31 <= x) & (x < 0x1p31);
  return convert(convert(select(fits, x, like(x, 0)), Scalar::I32), memory_scalar(to));
}

// What `from_memory` made this f32 of, if it did so of a bf16.
std::optional<Expr> bf16_behind(Expr value) {
  for (const Opcode opcode : {Opcode::Bitcast, Opcode::ShiftLeft, Opcode::Convert}) {
    if (value.instruction().opcode != opcode ||
        (opcode == Opcode::ShiftLeft && value.operand(1).constant() != 16))
      return std::nullopt;
    value = value.operand(0);
  }
  return value.scalar() == Scalar::I16 ? std::optional(value) : std::nullopt;
}

}  // namespace

Scalar memory_scalar(DType dtype) {
  if (dtype == DType::F32) return Scalar::F32;
  if (dtype == DType::F64) return Scalar::F64;
  if (dtype == DType::F16) return Scalar::F16;
  switch (bit_width(dtype)) {
    case 8:
      return Scalar::I8;
    case 16:
      return Scalar::I16;
    case 32:
      return Scalar::I32;
    case 64:
      return Scalar::I64;
    default:
      ONNXC_UNREACHABLE();
  }
}

Scalar register_scalar(DType dtype) {
  if (dtype == DType::Bool) return Scalar::Bit;
  return dtype == DType::F16 || dtype == DType::BF16 ? Scalar::F32 : memory_scalar(dtype);
}

Expr from_memory(Expr stored, DType dtype) {
  if (dtype == DType::Bool) return is_not_equal(stored, 0);
  if (dtype == DType::BF16) return bitcast(convert(stored, Scalar::I32) << 16, Scalar::F32);
  return convert(stored, register_scalar(dtype));
}

Expr to_memory(Expr value, DType dtype) {
  if (dtype == DType::Bool) return convert(value, Scalar::I8, Opcode::ConvertUnsigned);
  if (dtype != DType::BF16) return convert(value, memory_scalar(dtype));
  if (const std::optional<Expr> stored = bf16_behind(value)) return *stored;
  if (value.builder().is_for_gpu())
    return value.builder().pure(Opcode::RoundToBf16, {Scalar::I16, value.lanes()}, {value});
  const Expr bits = bitcast(value, Scalar::I32);
  const Expr rounded_to_even = bits + 0x7fff + ((bits >> 16) & 1);
  return convert(select(is_not_equal(value, value), bits | 0x400000, rounded_to_even) >> 16,
                 Scalar::I16);
}

Expr emit_cast(Expr x, DType from, DType to) {
  if (to == DType::Bool) return is_not_equal(x, 0);
  if (is_float(from) && !is_float(to)) return float_to_integer(x, to);
  const Expr result =
      convert(x, register_scalar(to), by_sign(from, Opcode::Convert, Opcode::ConvertUnsigned));
  return from_memory(to_memory(result, to), to);  // A cast to a narrow float must round.
}

Expr emit_elementwise(const Operation& operation, std::span<const Expr> operands, DType operand,
                      DType result) {
  if (const auto* unary = std::get_if<Unary>(&operation))
    return emit_unary(unary->op, operands[0], operand);
  if (const auto* binary = std::get_if<Binary>(&operation))
    return emit_binary(binary->op, operands[0], operands[1], operand);
  if (const auto* compare = std::get_if<Compare>(&operation))
    return emit_compare(compare->op, operands[0], operands[1], operand);
  if (std::holds_alternative<Select>(operation))
    return select(operands[0], operands[1], operands[2]);
  if (std::holds_alternative<Cast>(operation)) return emit_cast(operands[0], operand, result);
  ONNXC_CHECK(std::holds_alternative<Bitcast>(operation));
  return from_memory(bitcast(to_memory(operands[0], operand), memory_scalar(result)), result);
}

Expr emit_identity(loop::Builder& b, Combiner combiner, DType dtype) {
  const loop::Type type = {register_scalar(dtype)};
  if (combiner == Combiner::Add || combiner == Combiner::Multiply)
    return b.number(type, combiner == Combiner::Add ? 0 : 1);
  const bool highest = combiner == Combiner::Min;
  if (is_float(dtype))
    return b.number(type, (highest ? 1 : -1) * std::numeric_limits<double>::infinity());
  if (!is_signed_integer(dtype)) return b.integer(type, highest ? -1 : 0);
  const int64_t largest = std::numeric_limits<int64_t>::max() >> (64 - bit_width(dtype));
  return b.integer(type, highest ? largest : ~largest);
}

Expr emit_combine(Combiner combiner, Expr a, Expr b, DType dtype) {
  return combiner == Combiner::Replace ? b : emit_binary(binary_op(combiner), a, b, dtype);
}

}  // namespace onnxc::codegen
