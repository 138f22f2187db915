// Tells a wrong value from a rounded one.
//
// A float's error is measured against its own magnitude plus that of a typical element, since a sum
// that cancels is no more exact than its terms. NaN matches only NaN. All else must be equal,
// except that a few 8-bit integers may be off by one, as after quantising.
#pragma once

#include <string>
#include <vector>

#include "api/compile/compile.h"
#include "tools/debug/test_case.h"

namespace onnxc::tools::debug {

inline constexpr double kF32Tolerance = 1e-3;

struct Difference {
  double error = 0;  // The largest. Infinite where it is no matter of degree.
  std::string text;  // Empty if no element is beyond the tolerance.

  explicit operator bool() const { return !text.empty(); }
};

Difference compare(const RuntimeValue& actual, const RuntimeValue& expected, double tolerance);
// That of the value which is furthest off, among those that both have.
Difference compare(const Values& actual, const Values& expected, double tolerance);

double typical_magnitude(const std::vector<double>& elements);

// What the coarsest floats in the model need.
double default_tolerance(const onnx::Model& model, api::Precision precision);

}  // namespace onnxc::tools::debug
