// Comparisons, logic, and operations on bits.
#include <limits>

#include "frontend/operators/families.h"
#include "frontend/operators/shared/formulas.h"

namespace onnxc::frontend {
namespace {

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

constexpr Operator kOperators[] = {
    {"And", 1, 2, 2, logical<BinaryOp::And>},
    {"BitShift", 11, 2, 2, bit_shift},
    {"BitwiseAnd", 18, 2, 2, bitwise<BinaryOp::And>},
    {"BitwiseNot", 18, 1, 1, bitwise_not},
    {"BitwiseOr", 18, 2, 2, bitwise<BinaryOp::Or>},
    {"BitwiseXor", 18, 2, 2, bitwise<BinaryOp::Xor>},
    {"Equal", 1, 2, 2, equality},
    {"Greater", 1, 2, 2, above<CompareOp::Less>},
    {"GreaterOrEqual", 12, 2, 2, above<CompareOp::LessOrEqual>},
    {"IsInf", 10, 1, 1, infinite},
    {"IsNaN", 9, 1, 1, not_a_number},
    {"Less", 1, 2, 2, below<CompareOp::Less>},
    {"LessOrEqual", 12, 2, 2, below<CompareOp::LessOrEqual>},
    {"Not", 1, 1, 1, logical_not},
    {"Or", 1, 2, 2, logical<BinaryOp::Or>},
    {"Where", 9, 3, 3, where},
    {"Xor", 1, 2, 2, logical<BinaryOp::Xor>},
};

}  // namespace

std::span<const Operator> logic_operators() { return kOperators; }

}  // namespace onnxc::frontend
