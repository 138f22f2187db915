// Tells a wrong value from a rounded one.
//
// A float's error is measured against its own magnitude plus that of a typical element, since a sum
// that cancels is no more exact than its terms. NaN matches only NaN. All else must be equal,
// except that a few 8-bit integers may be off by one, as after quantising.
#pragma once

#include <string>

#include "compiler/compile.h"
#include "onnx/model.h"

namespace onnxc::debug {

struct Difference {
  double error = 0;  // The largest. Infinite where it is no matter of degree.
  double share = 0;  // Of the elements, beyond the tolerance.
  std::string text;  // Empty if there are none.

  explicit operator bool() const { return !text.empty(); }
};

Difference compare(const Datum& actual, const Datum& expected, double tolerance);

// What the coarsest floats in the model need.
double usual_tolerance(const onnx::Model& model, Precision precision);

}  // namespace onnxc::debug
