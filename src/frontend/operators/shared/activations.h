// The formulas of activation functions, for their own operators and for those that name one in an
// attribute. None overflows on the way to a finite result, and all keep NaN.
#pragma once

#include <array>
#include <string_view>

#include "ir/formula.h"

namespace onnxc::frontend {

Value clamp(Value x, double least, double most);
Value exponential_below_zero(Value x, Value exponent, double alpha);  // Elu and its relatives.
Value exact_gelu(Value x);
Value tanh_gelu(Value x);
Value hard_sigmoid(Value x, double alpha, double beta);
Value hard_swish(Value x);
Value leaky_relu(Value x, double alpha);
Value softplus(Value x);
Value softsign(Value x);
Value swish(Value x, double alpha);
Value thresholded_relu(Value x, double alpha);

// A function whose parameters come in a list, or not at all.
struct NamedActivation {
  using Parameters = std::array<double, 2>;

  std::string_view name;
  int parameter_count;
  Parameters defaults;
  Value (*apply)(Value x, Parameters parameters);
};

// In any case of letters. Throws Kind::InvalidAttribute, which blames `attribute`.
const NamedActivation& find_activation(std::string_view name, std::string_view attribute);

}  // namespace onnxc::frontend
