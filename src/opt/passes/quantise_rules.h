// The rules that make the work around integer contractions cheap. Each is described where it is
// defined. Their order is in quantise.cpp.
#pragma once

#include <algorithm>
#include <cmath>

#include "opt/passes/rules.h"
#include "opt/passes/simplify.h"

namespace onnxc::opt {

// The operands of Quantize and Dequantize.
enum : uint8_t { kValues, kZeroPoint, kScale };

inline bool is_scaled(Value value, Op op) {
  return value.op() == op && value.operand_count() > kScale;
}

// Products and quotients of three such scales and a sum stay finite and normal.
inline bool is_moderate(double scale) {
  return std::abs(scale) > 0x1p-40 && std::abs(scale) < 0x1p24;
}
inline bool is_positive_and_moderate(double scale) { return scale > 0 && is_moderate(scale); }
inline bool is_finite(double number) { return std::isfinite(number); }

// False unless it is a small constant.
inline bool all_elements(Value value, bool (*holds)(double)) {
  const std::optional<Tensor> tensor = small_constant(value);
  return tensor && std::ranges::all_of(tensor->to_floats(), holds);
}

// A Dequantize of bytes whose constant parameters let integer arithmetic stand in for it.
bool is_static_dequantize(Value value);
// The sums of an integer contraction as floats, perhaps times a scale that a run finds.
bool is_float_sums(Value value);

namespace rules {

// output_scale_rules.cpp
Signature merge_scales_and_biases;
Signature fold_output_scale;
Signature multiply_sums_by_reciprocal;

// early_quantize_rules.cpp
Signature cancel_requantize;
Signature drop_saturated_clamp;
Signature quantize_before_concat;
Signature quantize_before_moving;

// range_rules.cpp
Signature find_range_by_rows;
Signature hoist_scalar_work;
Signature multiply_by_inverse_deviation;

}  // namespace rules
}  // namespace onnxc::opt
