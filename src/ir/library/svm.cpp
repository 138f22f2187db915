// Kernels of one-against-one classifiers, which have a score for each pair of classes.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/support/checked.h"
#include "ir/library/families.h"
#include "ir/library/operands.h"

namespace onnxc::inline ir {
namespace {

int64_t pair_count(int64_t classes) {
  check_tables(classes >= 2);
  return checked_multiply(classes, classes - 1) / 2;
}

// ---- decide_pairs

std::vector<Type> infer_decide(std::span<const Type> operands, const Attributes&) {
  expect_tensor(operands[0], DType::F32, 2);
  expect_tensor(operands[3], DType::F32, 1);
  const Dim rows = operands[0].shape[0];
  return {Type{DType::F32, {rows, operands[3].shape[0]}}, Type{DType::I64, {rows}}};
}

std::vector<RuntimeValue> run_decide(const LibraryArguments& args) {
  const Tensor similarities = checked_tensor(args.operands[0], DType::F32, 2);
  const Tensor coefficients = checked_tensor(args.operands[1], DType::F32, 2);
  const std::vector<int64_t> starts = args.operands[2].tensor().to_integers();
  const Tensor biases = checked_tensor(args.operands[3], DType::F32, 1);
  const int64_t rows = similarities.extents()[0];
  const int64_t vectors = similarities.extents()[1];
  const int64_t classes = std::ssize(starts) - 1;
  check_tables(biases.size() == pair_count(classes) &&
               coefficients.extents() == Extents{classes - 1, vectors} && starts.front() == 0 &&
               starts.back() == vectors && std::ranges::is_sorted(starts));

  // What the vectors of one class say in its contest with another.
  const auto support = [&](int64_t row, int64_t own, int64_t other) {
    const float* weights =
        coefficients.elements<float>().data() + ((other < own ? other : other - 1) * vectors);
    const float* similar = similarities.elements<float>().data() + (row * vectors);
    return std::transform_reduce(weights + starts[own], weights + starts[own + 1],
                                 similar + starts[own], 0.0);
  };
  Tensor scores = Tensor::uninitialized(DType::F32, {rows, biases.size()});
  Tensor winners = Tensor::uninitialized(DType::I64, {rows});
  float* next_score = scores.mutable_elements<float>().data();
  std::vector<int64_t> wins;
  for (int64_t row = 0; row < rows; ++row) {
    wins.assign(classes, 0);
    const float* bias = biases.elements<float>().data();
    for (int64_t a = 0; a < classes; ++a) {
      for (int64_t b = a + 1; b < classes; ++b) {
        const double score = support(row, a, b) + support(row, b, a) + *bias++;
        *next_score++ = static_cast<float>(score);
        ++wins[score > 0 ? a : b];
      }
    }
    winners.mutable_elements<int64_t>()[row] = std::ranges::max_element(wins) - wins.begin();
  }
  return {scores, winners};
}

// ---- couple_pairs

// The second method of Wu, Lin and Weng (2004): coordinate descent on p'Qp over the simplex.
// It stops where LIBSVM does, well short of convergence, as the models' users expect.
class Coupling {
 public:
  explicit Coupling(int64_t classes)
      : classes_(classes), q_(classes * classes), p_(classes), gradient_(classes) {}

  std::span<const double> solve(std::span<const float> pairs) {
    constexpr int kMaxSweeps = 100;
    start(pairs);
    for (int sweep = 0; sweep < kMaxSweeps && !is_stationary(); ++sweep) {
      for (int64_t i = 0; i < classes_; ++i) improve(i);
    }
    return p_;
  }

 private:
  double& q(int64_t i, int64_t j) { return q_[(i * classes_) + j]; }
  double objective() const {
    return std::inner_product(p_.begin(), p_.end(), gradient_.begin(), 0.0);
  }

  void start(std::span<const float> pairs) {
    std::ranges::fill(q_, 0);
    const float* pair = pairs.data();
    for (int64_t a = 0; a < classes_; ++a) {
      for (int64_t b = a + 1; b < classes_; ++b) {
        const double a_wins = *pair++;
        const double b_wins = 1 - a_wins;
        q(a, a) += b_wins * b_wins;
        q(b, b) += a_wins * a_wins;
        q(a, b) = q(b, a) = -a_wins * b_wins;
      }
    }
    std::ranges::fill(p_, 1 / static_cast<double>(classes_));
    for (int64_t i = 0; i < classes_; ++i)
      gradient_[i] = std::inner_product(p_.begin(), p_.end(), &q(i, 0), 0.0);
  }

  bool is_stationary() const {
    const double tolerance = 0.005 / static_cast<double>(classes_);
    const double level = objective();
    return std::ranges::all_of(gradient_,
                               [&](double slope) { return std::abs(slope - level) < tolerance; });
  }

  void improve(int64_t i) {
    const double step = (objective() - gradient_[i]) / q(i, i);
    p_[i] += step;
    for (int64_t j = 0; j < classes_; ++j) {
      p_[j] /= 1 + step;
      gradient_[j] = (gradient_[j] + (step * q(i, j))) / (1 + step);
    }
  }

  int64_t classes_;
  std::vector<double> q_;
  std::vector<double> p_;
  std::vector<double> gradient_;  // Qp
};

std::vector<Type> infer_couple(std::span<const Type> operands, const Attributes& attributes) {
  expect_tensor(operands[0], DType::F32, 2);
  return {Type{DType::F32, {operands[0].shape[0], integer_attribute(attributes, "classes")}}};
}

std::vector<RuntimeValue> run_couple(const LibraryArguments& args) {
  const Tensor pairs = checked_tensor(args.operands[0], DType::F32, 2);
  const int64_t classes = integer_attribute(args.attributes, "classes");
  const int64_t rows = pairs.extents()[0];
  const int64_t width = pairs.extents()[1];
  check_tables(width == pair_count(classes));
  Tensor result = Tensor::uninitialized(DType::F32, {rows, classes});
  Coupling coupling(classes);
  for (int64_t row = 0; row < rows; ++row) {
    write_row(result, row * classes,
              coupling.solve(pairs.elements<float>().subspan(row * width, width)));
  }
  return {result};
}

constexpr LibraryKernel kKernels[] = {
    {"couple_pairs", 1, 1, infer_couple, run_couple},
    {"decide_pairs", 4, 4, infer_decide, run_decide},
};

}  // namespace

std::span<const LibraryKernel> svm_kernels() { return kKernels; }

}  // namespace onnxc::inline ir
