// Activation functions.
#include <limits>

#include "frontend/operators/families.h"
#include "frontend/operators/shared/activations.h"
#include "frontend/operators/shared/formulas.h"

namespace onnxc::frontend {
namespace {

using Formula = Value (*)(const Node& node, Value x);

// The default of a float attribute is a float too.
double parameter(const Node& node, std::string_view name, float if_missing) {
  return node.number(name, if_missing);
}

Value elu(const Node& node, Value x) {
  return exponential_below_zero(x, x, parameter(node, "alpha", 1));
}

Value celu(const Node& node, Value x) {
  const double alpha = parameter(node, "alpha", 1);
  return exponential_below_zero(x, x / alpha, alpha);
}

Value selu(const Node& node, Value x) {
  const bool rounded = node.opset() < 6;
  const double alpha = parameter(node, "alpha", rounded ? 1.6732F : 1.67326319F);
  const double gamma = parameter(node, "gamma", rounded ? 1.0507F : 1.05070102F);
  return exponential_below_zero(x, x, alpha) * gamma;
}

Value gelu(const Node& node, Value x) {
  return node.choice("approximate", {"none", "tanh"}) == "none" ? exact_gelu(x) : tanh_gelu(x);
}

Value hard_sigmoid(const Node& node, Value x) {
  return frontend::hard_sigmoid(x, parameter(node, "alpha", 0.2F), parameter(node, "beta", 0.5F));
}

Value hard_swish(const Node&, Value x) { return frontend::hard_swish(x); }
Value leaky_relu(const Node& node, Value x) {
  return frontend::leaky_relu(x, parameter(node, "alpha", 0.01F));
}
Value softplus(const Node&, Value x) { return frontend::softplus(x); }
Value softsign(const Node&, Value x) { return frontend::softsign(x); }
Value mish(const Node&, Value x) { return x * tanh(frontend::softplus(x)); }
Value swish(const Node& node, Value x) { return frontend::swish(x, parameter(node, "alpha", 1)); }

Value thresholded_relu(const Node& node, Value x) {
  return frontend::thresholded_relu(x, parameter(node, "alpha", 1));
}

template <Formula F>
Value activation(Node& node) {
  const Value x = node.input(0, kFloats);
  return cast(F(node, widen(x)), x.dtype());
}

template <Formula F>
Value gated(Node& node) {
  const Value gate = node.input(0, kFloats);
  const Value value = node.input_like(1, gate);
  node.expect_rank(value, gate.rank());
  for (int axis = 0; axis < gate.rank(); ++axis) {
    node.require(equal(gate.dim(axis), value.dim(axis)), Kind::ShapeMismatch,
                 "the gate {} and the value {} must have one shape", gate, value);
  }
  return cast(F(node, widen(gate)) * widen(value), gate.dtype());
}

Value relu(Node& node) { return maximum(node.input(0, kNumbers), 0); }

// Clip's bound where none is given. Integers need none.
std::optional<double> largest_finite(DType dtype) {
  if (dtype == DType::F16) return 0x1.ffcp15;
  if (dtype == DType::BF16) return 0x1.fep127;
  if (dtype == DType::F32) return std::numeric_limits<float>::max();
  if (dtype == DType::F64) return std::numeric_limits<double>::max();
  return std::nullopt;
}

Value clip(Node& node) {
  Value x = node.input(0, kNumbers);
  const auto bound = [&](std::string_view name, int index) {
    if (node.opset() < 11) return node.has(name) ? scalar_like(x, node.number(name)) : Value();
    if (!node.has_input(index)) return Value();
    node.expect_same_dtype(x, node.operand(index));
    return node.scalar_input(index);
  };
  const auto limit = [&](Value given, BinaryOp op, double sign) {
    const std::optional<double> largest = largest_finite(x.dtype());
    if (given || !largest) return given ? binary(op, x, given) : x;
    const Value edge = scalar_like(x, sign * *largest);
    if (x.dtype() != DType::F16) return binary(op, x, edge);
    // Between nodes, a float16 is kept in float32 and may lie past its type's range.
    const Value infinity = scalar_like(x, sign * std::numeric_limits<double>::infinity());
    return select(is_equal(x, infinity), edge, x);
  };
  x = limit(bound("min", 1), BinaryOp::Max, -1);
  return limit(bound("max", 2), BinaryOp::Min, 1);
}

Value parametric_relu(Node& node) {
  const Value x = node.input(0, kNumbers);
  Value slope = node.input_like(1, x);
  const bool per_channel = node.opset() < 7 && slope.rank() == 1 && x.rank() >= 2;
  if (per_channel) slope = along_axis(slope, 1, x.rank());
  return select(x < 0, x * slope, x);
}

Value shrink(Node& node) {
  const Value given = node.input(0, kNumbers);
  const Value x = to_real(given);
  const double bias = parameter(node, "bias", 0);
  const double limit = parameter(node, "lambd", 0.5F);
  const Value unless_below = select(x > limit, x - bias, scalar_like(x, 0));
  return cast(select(x < -limit, x + bias, unless_below), given.dtype());
}

}  // namespace

constexpr Family kActivationOperators = {
    {"Celu", 12, 1, 1, activation<celu>},
    {"Clip", 1, 1, 3, clip},
    {"Elu", 1, 1, 1, activation<elu>},
    {"GeGLU", 29, 2, 2, gated<gelu>},
    {"Gelu", 20, 1, 1, activation<gelu>},
    {"HardSigmoid", 1, 1, 1, activation<hard_sigmoid>},
    {"HardSwish", 14, 1, 1, activation<hard_swish>},
    {"LeakyRelu", 1, 1, 1, activation<leaky_relu>},
    {"Mish", 18, 1, 1, activation<mish>},
    {"PRelu", 1, 2, 2, parametric_relu},
    {"Relu", 1, 1, 1, relu},
    {"Selu", 1, 1, 1, activation<selu>},
    {"Shrink", 9, 1, 1, shrink},
    {"Softplus", 1, 1, 1, activation<softplus>},
    {"Softsign", 1, 1, 1, activation<softsign>},
    {"SwiGLU", 28, 2, 2, gated<swish>},
    {"Swish", 24, 1, 1, activation<swish>},
    {"ThresholdedRelu", 10, 1, 1, activation<thresholded_relu>},
};

}  // namespace onnxc::frontend
