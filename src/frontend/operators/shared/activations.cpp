#include "frontend/operators/shared/activations.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <limits>
#include <numbers>

#include "frontend/importer/attributes.h"

namespace onnxc::frontend {
namespace {

using Parameters = NamedActivation::Parameters;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The default of a float attribute is a float too.
constexpr NamedActivation kActivations[] = {
    {"Affine", 2, {1, 0}, [](Value x, Parameters p) { return (x * p[0]) + p[1]; }},
    {"Clip",
     2,
     {-kInfinity, kInfinity},
     [](Value x, Parameters p) { return clamp(x, p[0], p[1]); }},
    {"Elu", 1, {1}, [](Value x, Parameters p) { return exponential_below_zero(x, x, p[0]); }},
    {"HardSigmoid",
     2,
     {0.2F, 0.5F},
     [](Value x, Parameters p) { return hard_sigmoid(x, p[0], p[1]); }},
    {"HardSwish", 0, {}, [](Value x, Parameters) { return hard_swish(x); }},
    {"LeakyRelu", 1, {0.01F}, [](Value x, Parameters p) { return leaky_relu(x, p[0]); }},
    {"ParametricSoftplus",
     2,
     {1, 1},
     [](Value x, Parameters p) { return softplus(x * p[1]) * p[0]; }},
    {"Relu", 0, {}, [](Value x, Parameters) { return maximum(x, 0); }},
    {"ScaledTanh", 2, {1, 1}, [](Value x, Parameters p) { return tanh(x * p[1]) * p[0]; }},
    {"Selu",
     2,
     {1.67326319F, 1.05070102F},
     [](Value x, Parameters p) { return exponential_below_zero(x, x, p[0]) * p[1]; }},
    {"Sigmoid", 0, {}, [](Value x, Parameters) { return sigmoid(x); }},
    {"Softplus", 0, {}, [](Value x, Parameters) { return softplus(x); }},
    {"Softsign", 0, {}, [](Value x, Parameters) { return softsign(x); }},
    {"Tanh", 0, {}, [](Value x, Parameters) { return tanh(x); }},
    {"ThresholdedRelu", 1, {1}, [](Value x, Parameters p) { return thresholded_relu(x, p[0]); }},
};

bool same_letter(unsigned char a, unsigned char b) { return std::tolower(a) == std::tolower(b); }

}  // namespace

Value clamp(Value x, double least, double most) { return minimum(maximum(x, least), most); }

Value exponential_below_zero(Value x, Value exponent, double alpha) {
  return select(x < 0, unary(UnaryOp::Expm1, exponent) * alpha, x);
}

Value exact_gelu(Value x) { return (x * 0.5) * (erf(x * (std::numbers::sqrt2 / 2)) + 1); }

Value tanh_gelu(Value x) {
  const Value cubic = x + (x * x * x * 0.044715);
  // (tanh(u) + 1) / 2 is sigmoid(2u), which does not cancel in the negative tail.
  return x * sigmoid(cubic * (2 * std::sqrt(2 / std::numbers::pi)));
}

Value hard_sigmoid(Value x, double alpha, double beta) { return clamp((x * alpha) + beta, 0, 1); }
Value hard_swish(Value x) { return x * hard_sigmoid(x, 1.0 / 6, 0.5); }
Value leaky_relu(Value x, double alpha) { return select(x < 0, x * alpha, x); }
Value softplus(Value x) { return maximum(x, 0) + unary(UnaryOp::Log1p, exp(-abs(x))); }
Value softsign(Value x) { return x / (abs(x) + 1); }
Value swish(Value x, double alpha) { return x * sigmoid(x * alpha); }
Value thresholded_relu(Value x, double alpha) { return select(x > alpha, x, scalar_like(x, 0)); }

const NamedActivation& find_activation(std::string_view name, std::string_view attribute) {
  for (const NamedActivation& row : kActivations) {
    if (std::equal(name.begin(), name.end(), row.name.begin(), row.name.end(), same_letter))
      return row;
  }
  AttributeReader::reject(attribute,
                          fmt::format("names '{}', which is no activation", printable(name)));
}

}  // namespace onnxc::frontend
