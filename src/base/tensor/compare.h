// Compares a result with what was expected.
#pragma once

#include <optional>
#include <string>

#include "base/tensor/runtime_value.h"

namespace onnxc::inline base {

// Floats match if |actual - expected| <= absolute + relative * |expected|. NaN matches only NaN,
// and an infinity only itself. Everything else must be equal, and a map's order does not count.
struct Tolerance {
  double absolute = 0;
  double relative = 0;
  bool exact = false;  // Floats must be the same, down to the sign of a zero.
};

// None for a match. Otherwise the first difference, as in
// "element [1,2] is 0.5, expected 0.25 (3 of 6 elements differ)".
std::optional<std::string> mismatch(const RuntimeValue& actual, const RuntimeValue& expected,
                                    Tolerance tolerance);

// Whether it holds no infinity and no NaN.
bool is_finite(const Tensor& tensor);

}  // namespace onnxc::inline base
