#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <random>

#include "frontend/deferred/fallback.h"
#include "ir/evaluator/evaluate.h"
#include "ir/text.h"
#include "opt/passes/quantise.h"
#include "rounding.h"

namespace onnxc::fuzz {
namespace {

using Numbers = std::vector<double>;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// How far a result may move, in units of the type's epsilon.
constexpr double kOneOperation = 2;  // Of its magnitude.
constexpr double kFactor = 0.125;    // Likewise, for each factor of a product.
constexpr double kSum = 4;           // Of the sum of the magnitudes of its terms.
constexpr double kConvolution = 32;  // Likewise. It may go through Winograd's transforms.

struct Limits {
  double epsilon;
  double smallest;
  double smallest_normal;
  double largest;
};

template <class Float>
constexpr Limits kLimits = {std::numeric_limits<Float>::epsilon(),
                            std::numeric_limits<Float>::denorm_min(),
                            std::numeric_limits<Float>::min(), std::numeric_limits<Float>::max()};

// The largest power of two of which all the finite numbers are multiples.
double common_unit(const Numbers& numbers) {
  double unit = kInfinity;
  for (const double number : numbers) {
    if (number == 0 || !std::isfinite(number)) continue;
    int exponent = 0;
    const auto digits =
        static_cast<uint64_t>(std::ldexp(std::frexp(std::abs(number), &exponent), 53));
    unit = std::min(unit, std::ldexp(1.0, exponent - 53 + std::countr_zero(digits)));
  }
  return unit;
}

std::optional<Combiner> combiner_of(const Operation& operation) {
  if (const auto* reduce = std::get_if<Reduce>(&operation)) return reduce->combiner;
  if (const auto* scan = std::get_if<Scan>(&operation)) return scan->combiner;
  if (const auto* window = std::get_if<WindowReduce>(&operation)) return window->combiner;
  if (const auto* scatter = std::get_if<Scatter>(&operation)) return scatter->combiner;
  return std::nullopt;
}

bool is_power_of_two(double number) {
  int exponent = 0;
  return std::abs(std::frexp(number, &exponent)) == 0.5;
}

// Moves the elements that one primitive has made.
class Rounder {
 public:
  Rounder(const Primitive& primitive, std::vector<Tensor> operands, const Compute& compute,
          std::mt19937_64& random)
      : primitive_(primitive),
        operands_(std::move(operands)),
        compute_(compute),
        random_(random),
        limits_(primitive.type.dtype == DType::F64 ? kLimits<double> : kLimits<float>) {}

  void round(Numbers& results) {
    const std::optional<Combiner> combiner = combiner_of(primitive_.operation);
    if (const auto* binary = std::get_if<Binary>(&primitive_.operation)) {
      round_binary(binary->op, results);
    } else if (primitive_.op() == Op::Unary) {
      // A function may give 0 where its result is too small to be a normal number.
      round_once(results, /*may_be_exact=*/false, limits_.smallest_normal);
    } else if (combiner == Combiner::Multiply) {
      const double ulps = kOneOperation + (kFactor * static_cast<double>(factor_count(results)));
      for (double& result : results) result = moved(result, ulps * std::abs(result));
    } else {
      if (!combiner || combiner == Combiner::Add) round_sums(results, /*of_products=*/!combiner);
      sign_zeros(results);
    }
  }

 private:
  // At most.
  int64_t factor_count(const Numbers& results) const {
    if (const auto* scan = std::get_if<Scan>(&primitive_.operation))
      return operands_[0].extents()[scan->axis];
    if (primitive_.op() == Op::Scatter) return operands_[1].size();
    return operands_[0].size() / std::ssize(results);
  }

  void round_binary(BinaryOp op, Numbers& results) {
    const bool chooses = op == BinaryOp::Min || op == BinaryOp::Max;
    // float64 tells whether narrower arithmetic was exact. A division may use a reciprocal.
    const bool may_be_exact =
        primitive_.type.dtype != DType::F64 && op != BinaryOp::Power &&
        (op != BinaryOp::Divide || std::ranges::all_of(operands_[1].to_floats(), is_power_of_two));
    if (!chooses && op != BinaryOp::Remainder) round_once(results, may_be_exact, 0);
    if (chooses || op == BinaryOp::Add || op == BinaryOp::Subtract) sign_zeros(results);
  }

  void round_once(Numbers& results, bool may_be_exact, double absolute_error) {
    const Numbers wide = in_float64([](Numbers&) {});
    for (size_t i = 0; i < results.size(); ++i) {
      double& result = results[i];
      if (!std::isfinite(wide[i]) || wide[i] == 0 || (may_be_exact && wide[i] == result)) continue;
      result = std::isinf(result) ? perhaps_finite(result)
                                  : moved(result, kOneOperation * std::abs(result), absolute_error);
    }
  }

  void round_sums(Numbers& results, bool of_products) {
    double unit = of_products ? 1 : kInfinity;
    const Numbers totals = in_float64([&](Numbers& operand) {
      unit = of_products ? unit * common_unit(operand) : std::min(unit, common_unit(operand));
      for (double& number : operand) number = std::isfinite(number) ? std::abs(number) : 0;
    });
    const double ulps = primitive_.op() == Op::Convolution ? kConvolution : kSum;
    for (size_t i = 0; i < results.size(); ++i) {
      double& result = results[i];
      if (totals[i] > limits_.largest) {  // Whether and where it overflows depends on the order.
        const double outcomes[] = {kInfinity, -kInfinity, std::nan(""), perhaps_finite(result)};
        result = outcomes[random_() % std::size(outcomes)];
      }
      if (totals[i] <= 2 * unit / limits_.epsilon) continue;  // It is exact in any order.
      const bool may_cancel = std::abs(result) < ulps * totals[i] * limits_.epsilon;
      // Each of its terms may underflow.
      result =
          may_cancel && one_in(8) ? 0 : moved(result, ulps * totals[i], limits_.smallest_normal);
    }
  }

  // ONNX gives no sign to the zero of a sum or an extreme, and a division makes an infinity of it.
  void sign_zeros(Numbers& results) {
    for (double& result : results) {
      if (result == 0) result = one_in(2) ? 0.0 : -0.0;
    }
  }

  // What the primitive gives in float64, once `change` has had each operand that is of floats.
  Numbers in_float64(const std::function<void(Numbers&)>& change) const {
    std::vector<Tensor> operands = operands_;
    for (Tensor& operand : operands) {
      if (!is_float(operand.dtype())) continue;
      Numbers numbers = operand.to_floats();
      change(numbers);
      operand = Tensor::of_floats(DType::F64, operand.extents(), numbers);
    }
    Primitive wide = primitive_;
    wide.type.dtype = DType::F64;
    return compute_(wide, operands).to_floats();
  }

  double moved(double number, double epsilons, double absolute_error = 0) {
    if (!std::isfinite(number)) return number;
    const double reach = (epsilons * limits_.epsilon) + limits_.smallest + absolute_error;
    return number + (reach * std::uniform_real_distribution<double>(-1, 1)(random_));
  }

  // A factor that is applied earlier, or an FMA, may avoid an overflow.
  double perhaps_finite(double number) {
    return one_in(2) ? number : std::clamp(number, -limits_.largest, limits_.largest);
  }

  bool one_in(uint64_t count) { return random_() % count == 0; }

  const Primitive& primitive_;
  std::vector<Tensor> operands_;
  const Compute& compute_;
  std::mt19937_64& random_;
  Limits limits_;
};

bool is_arithmetic(const Primitive& primitive) {
  if (!is_float(primitive.type.dtype)) return false;
  if (const auto* unary = std::get_if<Unary>(&primitive.operation))
    return unary->op >= UnaryOp::Sqrt;
  const Op op = primitive.op();
  return op == Op::Binary || op == Op::MatMul || op == Op::Convolution ||
         combiner_of(primitive.operation).value_or(Combiner::Replace) != Combiner::Replace;
}

std::vector<RuntimeValue> evaluate_at_random(const Graph& graph,
                                             std::span<const RuntimeValue> inputs,
                                             const RunContext& context, std::mt19937_64& random) {
  std::vector<Tensor> tensors(graph.size());
  const auto see = [&](ValueId id, RuntimeValue& value, const Compute& compute) {
    if (!value.is_tensor()) return;
    const Primitive& primitive = graph.at(id);
    Tensor& made = tensors[id] = value.tensor();
    if (made.size() == 0 || !is_arithmetic(primitive)) return;
    std::vector<Tensor> operands;
    operands.reserve(primitive.operands.size());
    for (const ValueId operand : primitive.operands) operands.push_back(tensors[operand]);
    Numbers results = made.to_floats();
    Rounder(primitive, std::move(operands), compute, random).round(results);
    value = made = Tensor::of_floats(made.dtype(), made.extents(), results);
  };
  return evaluate_intercepted(graph, frontend::deferred_evaluator(), inputs, see, context);
}

}  // namespace

runtime::Fallback rounding_at_random() {
  runtime::Fallback fallback = frontend::evaluator_fallback();
  fallback.evaluate = [](const plan::Evaluate& step) -> runtime::StepFunction {
    // The steps within a Quantize or a Dequantize round too.
    return [graph = std::shared_ptr<const Graph>(
                opt::expand_quantize_primitives(*parse_graph(step.graph))),
            random = std::make_shared<std::mt19937_64>(1)](std::span<const RuntimeValue> inputs,
                                                           const RunContext& context) {
      return evaluate_at_random(*graph, inputs, context, *random);
    };
  };
  return fallback;
}

}  // namespace onnxc::fuzz
