// A model together with the inputs on which it is studied.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>

#include "base/tensor/compare.h"
#include "frontend/importer/import.h"
#include "tools/inputs/inputs.h"

namespace onnxc::tools::debug {

// It needs no frontend::ImportOptions: fixed sizes stand in the model, and no given input has an
// initializer.
struct TestCase {
  onnx::Model model;
  GivenInputs inputs;
};

using Values = std::map<std::string, RuntimeValue>;

Values by_name(const TestCase& test_case, std::span<const RuntimeValue> outputs);

inline constexpr double kF32Tolerance = 1e-3;

// Tells a wrong value from a rounded one.
inline Tolerance beyond_rounding(double tolerance) {
  return {tolerance, tolerance, Tolerance::Rule::Typical};
}

// About the value that is furthest off, among those that both have. Empty if all of them match.
std::string worst_difference(const Values& actual, const Values& expected, double tolerance);

// Throws Kind::BadInput for a name in `define` that the model lacks.
TestCase make_test_case(onnx::Model model, GivenInputs inputs,
                        const frontend::ImportOptions& define);

// The inputs become input_0.pb, input_1.pb, ... in the folder, and any earlier ones go. If it
// fails, the earlier model and its inputs stay.
void write_test_case(const TestCase& test_case, const std::string& model_path,
                     const std::string& inputs_folder);

// Known for a tensor, and for a sequence that holds some.
std::optional<onnx::ValueType> type_of(const RuntimeValue& value);

}  // namespace onnxc::tools::debug
