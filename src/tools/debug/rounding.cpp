#include "tools/debug/rounding.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "tools/debug/test_case.h"

namespace onnxc::tools::debug {
namespace {

// In units of the last place. Vector functions are good to a few, and Winograd's sums to some tens.
constexpr double kStepUnits = 4;
constexpr double kSumUnits = 64;
constexpr double kRoundedToBytes = 0x1p-6;  // Of a row's largest result, if a MatMul may round.

int significant_bits(DType dtype) {
  if (dtype == DType::F64) return 53;
  if (dtype == DType::F16) return 11;
  return dtype == DType::BF16 ? 8 : 24;
}

// Narrower floats are only stored: their arithmetic is float32's.
double relative_leeway(DType dtype, double units) {
  const double unit = std::ldexp(2, -significant_bits(dtype));
  return bit_width(dtype) < 32 ? 2 * unit : units * unit;
}

// If no element fills half of its bits, none has been rounded.
bool is_exact(const std::vector<double>& elements, DType dtype) {
  const int half = significant_bits(dtype) / 2;
  return std::all_of(elements.begin(), elements.end(), [half](double element) {
    int exponent = 0;
    const double scaled = std::ldexp(std::frexp(element, &exponent), half);
    return !std::isfinite(element) || scaled == std::trunc(scaled);
  });
}

bool is_sum(const Operation& operation) {
  if (const auto* reduce = std::get_if<Reduce>(&operation))
    return reduce->combiner == Combiner::Add;
  if (const auto* scan = std::get_if<Scan>(&operation)) return scan->combiner == Combiner::Add;
  const auto* window = std::get_if<WindowReduce>(&operation);
  return window != nullptr && window->combiner == Combiner::Add;
}

bool is_inexact_step(const Operation& operation) {
  if (const auto* unary = std::get_if<Unary>(&operation)) return unary->op >= UnaryOp::Sqrt;
  if (const auto* binary = std::get_if<Binary>(&operation))
    return binary->op <= BinaryOp::Divide || binary->op == BinaryOp::Power;
  const auto* reduce = std::get_if<Reduce>(&operation);
  return op_of(operation) == Op::Dequantize ||
         (reduce != nullptr && reduce->combiner == Combiner::Multiply);
}

Tensor magnitudes_of(const Tensor& tensor) {
  std::vector<double> elements = tensor.to_floats();
  for (double& element : elements) element = std::abs(element);
  return Tensor::of_floats(tensor.dtype(), tensor.extents(), elements);
}

std::vector<double> largest_in_rows(std::vector<double> elements, int64_t length) {
  for (auto row = elements.begin(); row != elements.end(); row += length) {
    const auto [least, most] = std::minmax_element(row, row + length);
    std::fill(row, row + length, std::max(-*least, *most));
  }
  return elements;
}

Leeway scaled(const std::vector<double>& magnitudes, double factor) {
  Leeway leeway;
  leeway.reserve(magnitudes.size());
  for (const double magnitude : magnitudes) {
    const auto reach = static_cast<float>(std::abs(magnitude) * factor);
    leeway.push_back(std::isfinite(reach) ? reach : 0);
  }
  return leeway;
}

// At a pole, as of 1/x or log x, samples cannot reach all that rounding can. There they change
// their sign or turn to NaN, and unlike those of a step they take more than two values.
class Spread {
 public:
  void add(double value) {
    if (value == 0) return;
    const size_t side = std::isnan(value) ? 0 : (value < 0 ? 1 : 2);
    if (!first_[side]) first_[side] = value;
    varies_ = varies_ || (side != 0 && first_[side] != value);
  }

  bool has_no_digit() const {
    return varies_ && std::count(first_.begin(), first_.end(), std::nullopt) < 2;
  }

 private:
  std::array<std::optional<double>, 3> first_;
  bool varies_ = false;
};

// The elements of a result that the samples have not yet reached from both sides.
class Unreached {
 public:
  Unreached(const RuntimeValue& result, double tolerance)
      : result_(result), tolerance_(tolerance) {}

  int64_t count() const { return reached_ ? 0 : std::max<int64_t>(std::ssize(elements_), 1); }

  void add(const RuntimeValue& sample) {
    if (reached_) return;
    const bool alike = result_.is_tensor() && sample.is_tensor() &&
                       describe(result_) == describe(sample) && has_order(sample.tensor().dtype());
    if (elements_.empty()) {
      reached_ = !compare(result_, sample, beyond_rounding(tolerance_));
      if (!reached_ && alike) list_elements(sample.tensor());
    }
    if (reached_ || !alike) return;
    std::erase_if(elements_, [&](Element& element) {
      const auto value = read_element<double>(sample.tensor(), element.index);
      const bool both_nan = std::isnan(value) && std::isnan(element.value);
      element.from_below |= both_nan || value <= element.value + element.margin;
      element.from_above |= both_nan || value >= element.value - element.margin;
      if (is_float(sample.tensor().dtype())) element.spread.add(value);
      return (element.from_below && element.from_above) || element.spread.has_no_digit();
    });
    reached_ = elements_.empty();
  }

 private:
  struct Element {
    int64_t index;
    double value;
    double margin;
    bool from_below = false;
    bool from_above = false;
    Spread spread;
  };

  static bool has_order(DType dtype) {
    return is_float(dtype) || is_integer(dtype) || dtype == DType::Bool;
  }

  void list_elements(const Tensor& sample) {
    const std::vector<double> values = result_.tensor().to_floats();
    const std::vector<double> sampled = sample.to_floats();
    const double typical = typical_magnitude(sampled);
    const double tolerance = is_float(sample.dtype()) ? tolerance_ : 0;
    for (int64_t i = 0; i < sample.size(); ++i) {
      const double margin =
          std::isfinite(sampled[i]) ? tolerance * (std::abs(sampled[i]) + typical) : 0;
      if (!(std::abs(values[i] - sampled[i]) <= margin))
        elements_.push_back({i, values[i], margin});
    }
    // They differ beyond what a double holds, as only large integers can.
    if (elements_.empty() && !is_float(sample.dtype()))
      elements_.push_back({0, std::numeric_limits<double>::quiet_NaN(), 0});
  }

  const RuntimeValue& result_;
  double tolerance_;
  bool reached_ = false;
  std::vector<Element> elements_;
};

}  // namespace

LeewayRule::LeewayRule(const Graph& graph, double tolerance)
    : graph_(graph), narrowing_(std::min(tolerance / kF32Tolerance, 1.0)) {
  for (ValueId id = 0; id < graph.size(); ++id) {
    const Primitive& primitive = graph.at(id);
    const Op op = primitive.op();
    from_data_.push_back(op == Op::Input || op == Op::If || op == Op::Loop ||
                         std::any_of(primitive.operands.begin(), primitive.operands.end(),
                                     [&](ValueId operand) { return from_data_[operand]; }));
  }
}

Leeway LeewayRule::of_result(ValueId id, const Tensor& value, std::span<const Tensor> operands,
                             const Compute& compute) const {
  const Primitive& primitive = graph_.at(id);
  const DType dtype = value.dtype();
  const bool contracts = primitive.op() == Op::MatMul || primitive.op() == Op::Convolution;
  const bool sums = contracts || is_sum(primitive.operation);
  if (!from_data_[id] || !is_float(dtype) || !(sums || is_inexact_step(primitive.operation)))
    return {};
  const std::vector<double> elements = value.to_floats();
  if (!contracts && is_exact(elements, dtype)) return {};
  if (!sums || bit_width(dtype) < 32)
    return scaled(elements, narrowing_ * relative_leeway(dtype, kStepUnits));
  const ComputeType type = compute_type(primitive.operation);
  if (type == ComputeType::AllowInt8 || type == ComputeType::Int8Blocks)
    return scaled(largest_in_rows(elements, value.extents().back()), narrowing_ * kRoundedToBytes);
  std::vector<Tensor> terms;
  for (const Tensor& operand : operands) terms.push_back(magnitudes_of(operand));
  return scaled(compute(primitive, terms).to_floats(),
                narrowing_ * relative_leeway(dtype, kSumUnits));
}

Leeway LeewayRule::of_input(const Tensor& value) const {
  if (!is_float(value.dtype())) return {};
  const std::vector<double> elements = value.to_floats();
  if (is_exact(elements, value.dtype())) return {};
  return scaled(elements, narrowing_ * relative_leeway(value.dtype(), kSumUnits));
}

Tensor Jitter::operator()(const Tensor& value, const Leeway& leeway) {
  if (!moves() || leeway.empty()) return value;
  std::vector<double> elements = value.to_floats();
  for (size_t i = 0; i < elements.size(); ++i) {
    const double share =
        number_ <= 2 ? 3 - (2 * number_) : (static_cast<double>(random_()) / 0x1p30) - 1;
    elements[i] += share * leeway[i];
  }
  return Tensor::of_floats(value.dtype(), value.extents(), elements);
}

bool rounding_explains(std::span<const RuntimeValue> results, const Sample& sample,
                       double tolerance) {
  // A sample flips a tie about every other time. So among many ties the first samples reach most,
  // and one tie is not missed for long.
  constexpr int kFirstSamples = 6;
  constexpr int64_t kMany = 32;
  constexpr int kPatience = 32;
  constexpr int kMostSamples = 200;
  std::vector<Unreached> unreached;
  for (const RuntimeValue& result : results) unreached.emplace_back(result, tolerance);
  int64_t at_first = 0;
  int64_t before = 0;
  for (int number = 0, last_gain = 0; number < std::min(last_gain + kPatience, kMostSamples);
       ++number) {
    Jitter jitter(number);
    const std::optional<std::vector<RuntimeValue>> values = sample(jitter);
    if (!values && number == 0) return false;
    int64_t left = 0;
    for (size_t i = 0; i < unreached.size(); ++i) {
      if (values) unreached[i].add(values->at(i));
      left += unreached[i].count();
    }
    if (left == 0) return true;
    if (number == 0) at_first = left;
    if (number == kFirstSamples && left > std::max(kMany, at_first / 4 * 3)) return false;
    if (left < std::exchange(before, left)) last_gain = number;
  }
  return false;
}

}  // namespace onnxc::tools::debug
