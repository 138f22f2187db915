#include "api/tune/metrics.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <limits>
#include <vector>

#include "api/tune/samples.h"
#include "base/support/text.h"
#include "base/tensor/rows.h"

namespace onnxc::api::tuning {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The vectors of classes or features in a tensor: along the channels of an image, or else along
// the last axis that is longer than 1.
class Vectors {
 public:
  explicit Vectors(const Tensor& tensor, bool may_be_image = true) : tensor_(tensor) {
    const Extents& extents = tensor.extents();
    int axis = tensor.rank() - 1;
    if (may_be_image && tensor.rank() >= 4 && extents[1] > 1) axis = 1;
    while (axis > 1 && extents[axis] == 1) --axis;
    if (axis < 0 || tensor.size() == 0) return;
    length_ = extents[axis];
    stride_ = element_count(std::span(extents).subspan(axis + 1));
  }

  int64_t length() const { return length_; }
  int64_t count() const { return tensor_.size() / length_; }

  std::vector<double> at(int64_t index) const {
    std::vector<double> vector(length_);
    const int64_t first = (index / stride_ * stride_ * length_) + (index % stride_);
    if (stride_ == 1) read_row(tensor_, first, std::span(vector));
    for (int64_t i = 0; stride_ != 1 && i < length_; ++i)
      vector[i] = read_element<double>(tensor_, first + (i * stride_));
    return vector;
  }

 private:
  const Tensor& tensor_;
  int64_t length_ = 1;
  int64_t stride_ = 1;
};

bool are_shares(std::span<const double> scores) {
  return std::ranges::all_of(scores, [](double x) { return x >= 0 && x <= 1; });
}

bool are_probabilities(std::span<const double> scores) {
  double sum = 0;
  for (const double x : scores) sum += x;
  return std::abs(sum - 1) < 2e-3 && are_shares(scores);
}

std::vector<double> log_probabilities(std::vector<double> scores, bool are_logits) {
  constexpr double kLeastProbability = 1e-38;  // Below it, float32 gives zero.
  if (!are_logits)
    for (double& x : scores) x = std::log(std::max(x, kLeastProbability));
  const double most = std::ranges::max(scores);
  double sum = 0;
  for (const double x : scores) sum += std::exp(x - most);
  const double total = most + std::log(sum);
  for (double& x : scores) x -= total;
  return scores;
}

double divergence(const std::vector<double>& reference, const std::vector<double>& tuned) {
  const bool are_logits = !are_probabilities(reference);
  const std::vector<double> p = log_probabilities(reference, are_logits);
  const std::vector<double> q = log_probabilities(tuned, are_logits);
  double sum = 0;
  for (size_t i = 0; i < p.size(); ++i)
    if (p[i] > -kInfinity) sum += std::exp(p[i]) * (p[i] - q[i]);
  return std::max(sum, 0.0);
}

// Infinities that both have are left out.
struct Products {
  Products(const std::vector<double>& a, const std::vector<double>& b) {
    const double* y = b.data();
    for (const double *x = a.data(), *end = x + a.size(); x != end; ++x, ++y) {
      if (*x == *y && std::isinf(*x)) continue;
      reference += *x * *x;
      tuned += *y * *y;
      errors += (*x - *y) * (*x - *y);
    }
  }

  double cosine_distance() const {
    if (reference == 0 || tuned == 0) return errors == 0 ? 0 : 1;
    return std::max(1 - ((reference + tuned - errors) / (2 * std::sqrt(reference * tuned))), 0.0);
  }

  double reference = 0;
  double tuned = 0;
  double errors = 0;
};

Tally compare_labels(const Tensor& reference, const Tensor& tuned) {
  Tally tally = {.weight = static_cast<double>(reference.size())};
  const auto count = [&](const auto& a, const auto& b) {
    for (size_t i = 0; i < a.size(); ++i) tally.error += a[i] != b[i] ? 1 : 0;
  };
  reference.dtype() == DType::String
      ? count(reference.elements<std::string>(), tuned.elements<std::string>())
      : count(reference.to_integers(), tuned.to_integers());
  return tally;
}

Tally compare_alike(Metric metric, const Tensor& reference, const Tensor& tuned) {
  if (metric == Metric::Top1 && !is_float(reference.dtype()))
    return compare_labels(reference, tuned);
  const Vectors references(reference, metric != Metric::Relative);
  const Vectors candidates(tuned, metric != Metric::Relative);
  Tally tally;
  for (int64_t i = 0; i < references.count(); ++i) {
    const std::vector<double> a = references.at(i);
    const std::vector<double> b = candidates.at(i);
    const Products products(a, b);
    tally.weight += metric == Metric::Relative ? products.reference : 1;
    if (!std::isfinite(products.errors)) return {kInfinity, 1};
    if (metric == Metric::Relative) tally.error += products.errors;
    if (metric == Metric::Cosine) tally.error += products.cosine_distance();
    if (metric == Metric::Divergence) tally.error += divergence(a, b);
    if (metric == Metric::Top1 &&
        std::ranges::max_element(a) - a.begin() != std::ranges::max_element(b) - b.begin())
      tally.error += 1;
  }
  return tally;
}

double weight_of(Metric metric, const std::vector<Tensor>& tensors) {
  double weight = 0;
  for (const Tensor& tensor : tensors) weight += compare_alike(metric, tensor, tensor).weight;
  return weight;
}

bool has_any(const std::string& name, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words, [&](std::string_view word) {
    return lower_case(name).find(word) != std::string::npos;
  });
}

// What gives the value, but for views, casts, and constant scales and biases.
Value maker_of(Value value) {
  const auto is_bias = [&](int operand) { return value.operand(operand).is_constant(); };
  while (true) {
    if (is_view(value.op()) || value.op() == Op::Cast || (value.op() == Op::Binary && is_bias(1))) {
      value = value.operand(0);
    } else if (value.op() == Op::Binary && is_bias(0)) {
      value = value.operand(1);
    } else {
      return value;
    }
  }
}

// Whether each vector is scaled by one number of its own, as a norm does.
bool is_normalised(Value maker) {
  const auto* binary = maker.as<Binary>();
  if (binary == nullptr || (binary->op != BinaryOp::Divide && binary->op != BinaryOp::Multiply))
    return false;
  Value scale = maker.operand(1);
  while (scale.op() == Op::Broadcast) scale = scale.operand(0);
  return scale.rank() > 0 && scale.dim(-1) == 1 && maker.dim(-1) != 1;
}

double finish(Metric metric, double ratio) {
  if (metric == Metric::Divergence) return std::expm1(ratio);
  return metric == Metric::Relative ? std::sqrt(ratio) : ratio;
}

Tally total_of(std::span<const Tally> tallies) {
  Tally total;
  for (const auto& [error, weight] : tallies) total = {total.error + error, total.weight + weight};
  return total;
}

double ratio_of(Tally tally) { return tally.error == 0 ? 0 : tally.error / tally.weight; }

}  // namespace

Metric metric_named(std::string_view name) {
  const auto index = std::ranges::find(kMetricNames, name) - std::begin(kMetricNames);
  if (index < static_cast<int>(Metric::Custom)) return static_cast<Metric>(index);
  throw Error({.kind = Kind::BadArgument,
               .message = fmt::format("there is no metric named '{}'", name),
               .expected = "top1, divergence, cosine or relative"});
}

// Where it is in doubt, it takes the relative error, which no change escapes.
Metric pick_metric(const std::string& name, Value output, const RuntimeValue& example) {
  constexpr int64_t kLeastFeatures = 16;
  constexpr int64_t kLeastUnnamedClasses = 10;
  if (!is_float(output.dtype())) return Metric::Top1;
  if (!example.is_tensor() || example.tensor().size() == 0) return Metric::Relative;
  const Vectors vectors(example.tensor());
  if (vectors.length() < 2) return Metric::Relative;
  const std::vector<double> first = vectors.at(0);
  if (are_probabilities(first)) return Metric::Divergence;
  if (has_any(name, {"logit"})) return Metric::Divergence;
  if (are_shares(first)) return Metric::Relative;  // Each from a sigmoid of its own.
  const Value maker = maker_of(output);
  if (vectors.length() >= kLeastFeatures &&
      (has_any(name, {"embed", "hidden", "feature", "pooler"}) || is_normalised(maker)))
    return Metric::Cosine;
  const bool is_head = (is_contraction(maker.op()) || maker.op() == Op::Reduce) &&
                       vectors.count() == example.tensor().extents().front();
  const bool names_classes = has_any(name, {"class", "score", "prob"});
  return is_head && (names_classes || vectors.length() >= kLeastUnnamedClasses) ? Metric::Divergence
                                                                                : Metric::Relative;
}

std::string why_unsuited(Metric metric, const RuntimeValue& example) {
  for (const Tensor& tensor : tensors_of(example)) {
    const DType dtype = tensor.dtype();
    if (dtype == DType::C64 || dtype == DType::C128) return "it holds complex numbers";
    if (metric == Metric::Top1 && !is_float(dtype)) continue;
    if (dtype == DType::String) return "it holds strings";
    if (metric != Metric::Relative && tensor.size() != 0 && Vectors(tensor).length() < 2)
      return "it has one number, and no vector";
  }
  return {};
}

Tally compare(Metric metric, const RuntimeValue& reference, const RuntimeValue& tuned) {
  const std::vector<Tensor> references = tensors_of(reference);
  const std::vector<Tensor> candidates = tensors_of(tuned);
  if (!std::ranges::equal(references, candidates, {}, &Tensor::extents, &Tensor::extents)) {
    const double weight = std::max(weight_of(metric, references), weight_of(metric, candidates));
    return weight > 0 ? Tally{weight, weight} : Tally{1, 1};
  }
  std::vector<Tally> parts;
  for (size_t i = 0; i < references.size(); ++i)
    parts.push_back(compare_alike(metric, references[i], candidates[i]));
  return total_of(parts);
}

double loss_of(Metric metric, std::span<const Tally> tallies) {
  return finish(metric, ratio_of(total_of(tallies)));
}

double loss_bound(Metric metric, std::span<const Tally> tallies, double errors, size_t count) {
  const Tally total = total_of(tallies);
  const double ratio = ratio_of(total);
  if (!std::isfinite(ratio) || total.weight == 0) return ratio;
  const auto seen = static_cast<double>(tallies.size());
  double squares = 0;
  for (const auto& [error, weight] : tallies) squares += std::pow(error - (ratio * weight), 2);
  const double deviation = std::sqrt(squares / (seen - 1)) / (total.weight / seen);
  // As Student's t does, since the deviation is an estimate too.
  const double widened = errors * (1 + (((errors * errors) + 1) / (4 * (seen - 1))));
  double bound = ratio + (widened * deviation / std::sqrt(count));
  if (metric == Metric::Top1) {
    // Rare misses show no spread. This is Wilson and Hilferty's limit for a Poisson count.
    const double decisions = total.weight / seen * static_cast<double>(count);
    const double misses = (ratio * decisions) + 1;
    const double most =
        misses * std::pow(1 - (1 / (9 * misses)) + (errors / (3 * std::sqrt(misses))), 3);
    bound = std::max(bound, most / decisions);
  }
  return finish(metric, bound);
}

}  // namespace onnxc::api::tuning
