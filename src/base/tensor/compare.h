// The one comparer of a result with what was expected: for `run`, the suite, `bisect` and the
// benchmarks. tests/harness/comparison.py checks the product without it.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/tensor/runtime_value.h"

namespace onnxc::inline base {

// Unless its rule says otherwise, types, shapes and all but floats must be equal, NaN matches only
// NaN, and an infinity only itself. A map's order does not count.
struct Tolerance {
  // Inside a container, and for complex numbers, Typical is Elementwise. So are Close to Finite
  // inside a container.
  enum class Rule : uint8_t {
    Elementwise,  // |actual - expected| <= absolute + relative * |expected|
    Close,        // |actual - expected| <= relative * the largest expected magnitude
    Rms,          // rms(actual - expected) <= relative * rms(expected)
    Mostly,       // In each batch item, a `share` of the rows (axis 1) pair off as by Close.
    Finite,       // Any finite values.
    Ignore,       // Anything.
    Exact,        // The same, down to the sign of a zero.
    // |actual - expected| <= relative * (|expected| + a typical magnitude), since a sum that
    // cancels is no more exact than its terms. 1% of 8-bit integers may be off by one, as after
    // quantising.
    Typical,
  };
  double absolute = 0;
  double relative = 0;
  Rule rule = Rule::Elementwise;
  double share = 1;
};

// By its name in a tolerance.json, which has those up to Ignore. Throws Kind::BadArgument.
Tolerance::Rule tolerance_rule_named(std::string_view name);

struct Mismatch {
  std::string text;         // "element [1,2] is 0.5, expected 0.25 (3 of 6 elements differ)"
  bool is_of_form = false;  // The types or the shapes differ.
  double error = std::numeric_limits<double>::infinity();  // The largest, by Typical.
};

// Both give none for a match.
std::optional<Mismatch> compare(const RuntimeValue& actual, const RuntimeValue& expected,
                                Tolerance tolerance);
std::optional<std::string> mismatch(const RuntimeValue& actual, const RuntimeValue& expected,
                                    Tolerance tolerance);  // The text alone.

double typical_magnitude(const std::vector<double>& elements);

// NaN matches NaN, so agreeing on it proves nothing.
struct ElementCounts {
  int64_t elements = 0;
  int64_t nans = 0;
  int64_t infinities = 0;

  bool has_no_number() const { return nans > 0 && nans + infinities == elements; }
  bool is_mostly_nan() const { return has_no_number() || nans > elements / 2; }
};

ElementCounts count_non_finite(const RuntimeValue& value);  // In all of its tensors.
bool is_finite(const Tensor& tensor);                       // It holds no infinity and no NaN.

}  // namespace onnxc::inline base
