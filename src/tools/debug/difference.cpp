#include "tools/debug/difference.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/tensor/compare.h"

namespace onnxc::tools::debug {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kF16Tolerance = 1e-2;
constexpr double kBf16Tolerance = 5e-2;

std::string position_of(int64_t index, const Extents& extents) {
  std::string text;
  for (size_t axis = extents.size(); axis-- > 0; index /= extents[axis])
    text.insert(0, fmt::format("{}{}", axis == 0 ? "" : ",", index % extents[axis]));
  return text;
}

Difference compare_floats(const Tensor& actual, const Tensor& expected, double tolerance) {
  const std::vector<double> got = actual.to_floats();
  const std::vector<double> wanted = expected.to_floats();
  const double typical = typical_magnitude(wanted);
  Difference difference;
  int64_t worst = 0;
  int64_t count = 0;
  for (int64_t i = 0; i < expected.size(); ++i) {
    if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) continue;
    const double error = std::isfinite(got[i]) && std::isfinite(wanted[i])
                             ? std::abs(got[i] - wanted[i]) / (std::abs(wanted[i]) + typical)
                             : kInfinity;
    if (error > tolerance) ++count;
    if (error <= difference.error) continue;
    difference.error = error;
    worst = i;
  }
  if (count == 0) return difference;
  difference.text = fmt::format("element [{}] of {} is {:.7g}, expected {:.7g} ({} of {} differ)",
                                position_of(worst, expected.extents()), describe(expected),
                                got[worst], wanted[worst], count, expected.size());
  return difference;
}

bool is_requantised(const Tensor& actual, const Tensor& expected) {
  if (!is_integer(expected.dtype()) || bit_width(expected.dtype()) > 8) return false;
  const std::vector<int64_t> got = actual.to_integers();
  const std::vector<int64_t> wanted = expected.to_integers();
  int64_t count = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    if (std::abs(got[i] - wanted[i]) > 1) return false;
    if (got[i] != wanted[i]) ++count;
  }
  return count <= expected.size() / 100;
}

}  // namespace

// A mask of -1e9 must not hide the errors in the elements beside it.
double typical_magnitude(const std::vector<double>& elements) {
  constexpr double kSmallestMask = 1e4;
  constexpr double kFloor = 1e-3;  // For a tensor that cancels altogether.
  std::vector<double> magnitudes;
  double squares = 0;
  double count = 0;
  for (const double element : elements) {
    if (!std::isfinite(element) || element == 0) continue;
    magnitudes.push_back(std::abs(element));
    if (magnitudes.back() >= kSmallestMask) continue;
    squares += element * element;
    ++count;
  }
  if (magnitudes.empty()) return kFloor;
  const auto quartile = magnitudes.begin() + (std::ssize(magnitudes) - 1) / 4;
  std::nth_element(magnitudes.begin(), quartile, magnitudes.end());
  return std::max({*quartile, std::sqrt(squares / std::max(count, 1.0)), kFloor});
}

Difference compare(const RuntimeValue& actual, const RuntimeValue& expected, double tolerance) {
  if (actual.is_tensor() && expected.is_tensor() && describe(actual) == describe(expected)) {
    if (is_float(expected.tensor().dtype()))
      return compare_floats(actual.tensor(), expected.tensor(), tolerance);
    if (tolerance > 0 && is_requantised(actual.tensor(), expected.tensor())) return {};
  }
  if (const auto text = mismatch(actual, expected, {tolerance, tolerance}))
    return {kInfinity, *text};
  return {};
}

Difference compare(const Values& actual, const Values& expected, double tolerance) {
  Difference worst;
  for (const auto& [name, value] : actual) {
    if (!expected.contains(name)) continue;
    const Difference difference = compare(value, expected.at(name), tolerance);
    if (difference && difference.error > worst.error)
      worst = {difference.error, fmt::format("'{}': {}", name, difference.text)};
  }
  return worst;
}

double default_tolerance(const onnx::Model& model, api::Precision precision) {
  double tolerance = precision == api::Precision::Bf16 ? kBf16Tolerance : kF32Tolerance;
  const auto allow_for = [&](std::optional<DType> dtype) {
    if (dtype == DType::F16) tolerance = std::max(tolerance, kF16Tolerance);
    if (dtype == DType::BF16) tolerance = kBf16Tolerance;
  };
  const onnx::Graph& graph = model.graph;
  for (const onnx::ValueInfo& input : graph.inputs) allow_for(input.type.dtype);
  for (const onnx::NamedTensor& weight : graph.initializers) allow_for(weight.tensor.dtype());
  for (const onnx::Node& node : graph.nodes) {
    for (const onnx::Attribute& attribute : node.attributes)
      if (node.op_type == "Cast" && attribute.name == "to" && !attribute.ints.empty())
        allow_for(dtype_from_onnx(attribute.ints.front()));
  }
  return tolerance;
}

}  // namespace onnxc::tools::debug
