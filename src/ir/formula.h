// Shorthand over ir/builder.h, so that an operator's definition reads like its formula.
#pragma once

#include "ir/builder.h"

namespace onnxc::inline ir {

#define ONNXC_BINARY_FORMULA(name, op)                                                        \
  inline Value name(Value a, Value b) { return binary(BinaryOp::op, a, b); }                  \
  inline Value name(Value a, double b) { return binary(BinaryOp::op, a, scalar_like(a, b)); } \
  inline Value name(double a, Value b) { return binary(BinaryOp::op, scalar_like(b, a), b); }
ONNXC_BINARY_FORMULA(operator+, Add)
ONNXC_BINARY_FORMULA(operator-, Subtract)
ONNXC_BINARY_FORMULA(operator*, Multiply)
ONNXC_BINARY_FORMULA(operator/, Divide)
ONNXC_BINARY_FORMULA(minimum, Min)
ONNXC_BINARY_FORMULA(maximum, Max)
#undef ONNXC_BINARY_FORMULA

inline Value operator-(Value x) { return unary(UnaryOp::Negate, x); }
inline Value operator~(Value x) { return unary(UnaryOp::Not, x); }
inline Value operator&(Value a, Value b) { return binary(BinaryOp::And, a, b); }
inline Value operator|(Value a, Value b) { return binary(BinaryOp::Or, a, b); }

inline Value operator<(Value a, Value b) { return compare(CompareOp::Less, a, b); }
inline Value operator<=(Value a, Value b) { return compare(CompareOp::LessOrEqual, a, b); }
inline Value operator>(Value a, Value b) { return b < a; }
inline Value operator>=(Value a, Value b) { return b <= a; }
inline Value operator<(Value a, double b) { return a < scalar_like(a, b); }
inline Value operator<=(Value a, double b) { return a <= scalar_like(a, b); }
inline Value operator>(Value a, double b) { return a > scalar_like(a, b); }
inline Value operator>=(Value a, double b) { return a >= scalar_like(a, b); }
inline Value is_equal(Value a, Value b) { return compare(CompareOp::Equal, a, b); }
inline Value is_nan(Value x) { return compare(CompareOp::NotEqual, x, x); }

inline Value abs(Value x) { return unary(UnaryOp::Abs, x); }
inline Value floor(Value x) { return unary(UnaryOp::Floor, x); }
inline Value sqrt(Value x) { return unary(UnaryOp::Sqrt, x); }
inline Value exp(Value x) { return unary(UnaryOp::Exp, x); }
inline Value log(Value x) { return unary(UnaryOp::Log, x); }
inline Value sigmoid(Value x) { return unary(UnaryOp::Sigmoid, x); }
inline Value tanh(Value x) { return unary(UnaryOp::Tanh, x); }
inline Value erf(Value x) { return unary(UnaryOp::Erf, x); }

inline Value reduce_sum(Value x, const Axes& axes) { return reduce(Combiner::Add, x, axes); }
inline Value reduce_max(Value x, const Axes& axes) { return reduce(Combiner::Max, x, axes); }
inline Value reduce_min(Value x, const Axes& axes) { return reduce(Combiner::Min, x, axes); }

}  // namespace onnxc::inline ir
