// Element-wise arithmetic, the functions of a maths library, casts, comparisons, logic and bits.
#include <limits>

#include "frontend/importer/node.h"
#include "frontend/operators/families.h"
#include "frontend/operators/shared/formulas.h"
#include "frontend/operators/shared/normalization.h"

namespace onnxc::frontend {
namespace {

template <UnaryOp Op>
Value of_floats(Node& node) {
  return unary(Op, node.input(0, kFloats));
}

template <UnaryOp Op>
Value of_numbers(Node& node) {
  return unary(Op, node.input(0, kNumbers));
}

template <BinaryOp Op>
Value of_two(Node& node) {
  const Value a = node.input(0, kNumbers);
  node.expect_same_dtype(a, node.operand(1));
  return binary(Op, a, second_operand(node));
}

template <BinaryOp Op>
Value widened_fold(Node& node) {
  const Value first = node.input(0, kNumbers);
  Value result = widen(first);
  for (int i = 1; i < node.input_count(); ++i)
    result = binary(Op, result, widen(node.input_like(i, first)));
  return result;
}

template <BinaryOp Op>
Value of_many(Node& node) {
  return cast(widened_fold<Op>(node), node.operand(0).dtype());
}

Value mean(Node& node) {
  const DType dtype = node.input(0, kFloats).dtype();
  return cast(widened_fold<BinaryOp::Add>(node) / node.input_count(), dtype);
}

Value reciprocal(Node& node) { return 1 / node.input(0, kFloats); }

Value logarithm(Node& node) {
  const Value x = node.input(0, kFloats);
  const std::optional<Value> accurate = log_of_spelled_out_sum(x);
  return accurate ? *accurate : log(x);
}

// Before opset 13 it takes integers too.
Value error_function(Node& node) {
  const Value x = node.input(0, kNumbers);
  return cast(erf(to_real(x)), x.dtype());
}

Value power(Node& node) {
  const Value base = node.input(0, kNumbers);
  const Value exponent = second_operand(node, kNumbers);
  if (base.dtype() == exponent.dtype()) return binary(BinaryOp::Power, base, exponent);
  const bool exact = is_integer(base.dtype()) && is_integer(exponent.dtype());
  const Value wide = exact ? cast(base, DType::I64) : to_real(base);
  return cast(binary(BinaryOp::Power, wide, cast(exponent, wide.dtype())), base.dtype());
}

Value modulo(Node& node) {
  const Value a = node.input(0, kNumbers);
  const Value b = node.input_like(1, a);
  const Value rest = binary(BinaryOp::Remainder, a, b);
  const bool is_unsigned = is_integer(a.dtype()) && !is_signed_integer(a.dtype());
  if (node.flag("fmod") || is_unsigned) return rest;
  // The result takes the divisor's sign, even if it is a zero.
  const Value signs_differ = ((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0));
  const Value floored = select(signs_differ, rest + b, rest);
  if (is_integer(a.dtype())) return floored;
  const Value zero = scalar_like(a, 0);
  return select(is_equal(rest, zero), select(b < 0, scalar_like(a, -0.0), zero), floored);
}

Value convert(const Node& node, DType dtype) {
  using Round = Narrowing::Round;
  const std::string_view mode = node.choice("round_mode", {"up", "down", "nearest"});
  Narrowing narrowing = {.saturate = node.flag("saturate", true)};
  if (mode != "up") narrowing.exponent = mode == "down" ? Round::Down : Round::Nearest;
  return cast(node.input(0), dtype, narrowing);
}

Value cast_to(Node& node) { return convert(node, node.dtype("to")); }
Value cast_like(Node& node) { return convert(node, node.operand(1).dtype()); }
Value cast_bits(Node& node) { return bitcast(node.input(0), node.dtype("to")); }

Value comparison(Node& node, CompareOp op, TypeSet types, bool swapped) {
  const Value a = node.input(0, types);
  node.expect_same_dtype(a, node.operand(1));
  const Value b = second_operand(node);
  return swapped ? compare(op, b, a) : compare(op, a, b);
}

Value equality(Node& node) {
  constexpr TypeSet kComparable("numbers, bools or strings", kNumbersAndBools, kStrings);
  return comparison(node, CompareOp::Equal, kComparable, /*swapped=*/false);
}

template <CompareOp Op>
Value below(Node& node) {
  return comparison(node, Op, kNumbers, /*swapped=*/false);
}

template <CompareOp Op>
Value above(Node& node) {
  return comparison(node, Op, kNumbers, /*swapped=*/true);
}

Value not_a_number(Node& node) { return is_nan(widen(node.input(0, kAllFloats))); }

Value infinite(Node& node) {
  const Value x = widen(node.input(0, kAllFloats));
  const Value infinity = scalar_like(x, std::numeric_limits<double>::infinity());
  const bool negative = node.flag("detect_negative", true);
  const bool positive = node.flag("detect_positive", true);
  if (negative && positive) return is_equal(abs(x), infinity);
  if (negative || positive) return is_equal(positive ? x : -x, infinity);
  return full(scalar(node.graph(), DType::Bool, 0), x.shape());
}

template <BinaryOp Op>
Value logical(Node& node) {
  const Value a = node.input(0, kBools);
  return binary(Op, a, second_operand(node, kBools));
}

Value logical_not(Node& node) { return ~node.input(0, kBools); }

template <BinaryOp Op>
Value bitwise(Node& node) {
  const Value a = node.input(0, kIntegers);
  return binary(Op, a, node.input_like(1, a));
}

Value bitwise_not(Node& node) { return ~node.input(0, kIntegers); }

Value bit_shift(Node& node) {
  if (!node.has("direction")) Node::reject("direction", "is required");
  const bool left = node.choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  return left ? bitwise<BinaryOp::ShiftLeft>(node) : bitwise<BinaryOp::ShiftRight>(node);
}

Value where(Node& node) {
  const Value condition = node.input(0, kBools);
  const Value if_true = node.input(1);
  return select(condition, if_true, node.input_like(2, if_true));
}

}  // namespace

constexpr Family kElementwiseOperators = {
    {"Abs", 1, 1, 1, of_numbers<UnaryOp::Abs>},
    {"Acos", 7, 1, 1, of_floats<UnaryOp::Acos>},
    {"Acosh", 9, 1, 1, of_floats<UnaryOp::Acosh>},
    {"Add", 1, 2, 2, of_two<BinaryOp::Add>},
    {"And", 1, 2, 2, logical<BinaryOp::And>},
    {"Asin", 7, 1, 1, of_floats<UnaryOp::Asin>},
    {"Asinh", 9, 1, 1, of_floats<UnaryOp::Asinh>},
    {"Atan", 7, 1, 1, of_floats<UnaryOp::Atan>},
    {"Atanh", 9, 1, 1, of_floats<UnaryOp::Atanh>},
    {"BitCast", 26, 1, 1, cast_bits},
    {"BitShift", 11, 2, 2, bit_shift},
    {"BitwiseAnd", 18, 2, 2, bitwise<BinaryOp::And>},
    {"BitwiseNot", 18, 1, 1, bitwise_not},
    {"BitwiseOr", 18, 2, 2, bitwise<BinaryOp::Or>},
    {"BitwiseXor", 18, 2, 2, bitwise<BinaryOp::Xor>},
    {"Cast", 1, 1, 1, cast_to},
    {"CastLike", 15, 2, 2, cast_like},
    {"Ceil", 1, 1, 1, of_floats<UnaryOp::Ceil>},
    {"Cos", 7, 1, 1, of_floats<UnaryOp::Cos>},
    {"Cosh", 9, 1, 1, of_floats<UnaryOp::Cosh>},
    {"Div", 1, 2, 2, of_two<BinaryOp::Divide>},
    {"Equal", 1, 2, 2, equality},
    {"Erf", 9, 1, 1, error_function},
    {"Exp", 1, 1, 1, of_floats<UnaryOp::Exp>},
    {"Expm1", 29, 1, 1, of_floats<UnaryOp::Expm1>},
    {"Floor", 1, 1, 1, of_floats<UnaryOp::Floor>},
    {"Greater", 1, 2, 2, above<CompareOp::Less>},
    {"GreaterOrEqual", 12, 2, 2, above<CompareOp::LessOrEqual>},
    {"IsInf", 10, 1, 1, infinite},
    {"IsNaN", 9, 1, 1, not_a_number},
    {"Less", 1, 2, 2, below<CompareOp::Less>},
    {"LessOrEqual", 12, 2, 2, below<CompareOp::LessOrEqual>},
    {"Log", 1, 1, 1, logarithm},
    {"Log1p", 29, 1, 1, of_floats<UnaryOp::Log1p>},
    {"Max", 1, 1, kVariadic, of_many<BinaryOp::Max>},
    {"Mean", 1, 1, kVariadic, mean},
    {"Min", 1, 1, kVariadic, of_many<BinaryOp::Min>},
    {"Mod", 10, 2, 2, modulo},
    {"Mul", 1, 2, 2, of_two<BinaryOp::Multiply>},
    {"Neg", 1, 1, 1, of_numbers<UnaryOp::Negate>},
    {"Not", 1, 1, 1, logical_not},
    {"Or", 1, 2, 2, logical<BinaryOp::Or>},
    {"Pow", 1, 2, 2, power},
    {"Reciprocal", 1, 1, 1, reciprocal},
    {"Round", 11, 1, 1, of_floats<UnaryOp::Round>},
    {"Sigmoid", 1, 1, 1, of_floats<UnaryOp::Sigmoid>},
    {"Sign", 9, 1, 1, of_numbers<UnaryOp::Sign>},
    {"Sin", 7, 1, 1, of_floats<UnaryOp::Sin>},
    {"Sinh", 9, 1, 1, of_floats<UnaryOp::Sinh>},
    {"Sqrt", 1, 1, 1, of_floats<UnaryOp::Sqrt>},
    {"Sub", 1, 2, 2, of_two<BinaryOp::Subtract>},
    {"Sum", 1, 1, kVariadic, of_many<BinaryOp::Add>},
    {"Tan", 7, 1, 1, of_floats<UnaryOp::Tan>},
    {"Tanh", 1, 1, 1, of_floats<UnaryOp::Tanh>},
    {"Where", 9, 3, 3, where},
    {"Xor", 1, 2, 2, logical<BinaryOp::Xor>},
};

}  // namespace onnxc::frontend
