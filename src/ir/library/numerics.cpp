// Kernels whose steps depend on the numbers before them, to stay accurate. They compute in double.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "ir/library/families.h"
#include "ir/library/operands.h"

namespace onnxc::inline ir {
namespace {

void expect_floats(const Type& x, size_t least_rank, std::string_view expected) {
  expect_operand(x, x.is_ranked_tensor() && x.shape.size() >= least_rank && is_float(x.dtype),
                 expected);
}

std::vector<Type> infer_determinant(std::span<const Type> operands, const Attributes&) {
  const Type& x = operands[0];
  expect_floats(x, 2, "matrices of floats");
  return {Type{x.dtype, {x.shape.begin(), x.shape.end() - 2}}};
}

// Gaussian elimination in place, with the largest pivot of each column.
double eliminate(std::span<double> matrix, int64_t size, const RunContext& context) {
  constexpr int64_t kSmallMatrix = 32;
  const auto row = [&](int64_t i) { return matrix.subspan(i * size, size); };
  double determinant = 1;
  for (int64_t step = 0; step < size; ++step) {
    if (size > kSmallMatrix) context.check_interruption();
    int64_t best = step;
    for (int64_t i = step + 1; i < size; ++i) {
      if (std::abs(row(i)[step]) > std::abs(row(best)[step]) || std::isnan(row(i)[step])) best = i;
    }
    const std::span<double> pivot = row(step);
    if (best != step) {
      std::swap_ranges(pivot.begin(), pivot.end(), row(best).begin());
      determinant = -determinant;
    }
    determinant *= pivot[step];
    if (pivot[step] == 0) continue;
    for (int64_t i = step + 1; i < size; ++i) {
      const double factor = row(i)[step] / pivot[step];
      for (int64_t j = step + 1; j < size; ++j) row(i)[j] -= factor * pivot[j];
    }
  }
  return determinant;
}

std::vector<RuntimeValue> run_determinant(const LibraryArguments& args) {
  const Tensor& x = args.operands[0].tensor();
  const int64_t size = x.extents().back();
  if (x.extents()[x.rank() - 2] != size)
    throw Error(Kind::ShapeMismatch, fmt::format("the matrices of {} must be square", describe(x)));
  Tensor result = Tensor::uninitialized(x.dtype(), {x.extents().begin(), x.extents().end() - 2});
  if (result.size() == 0) return {result};
  std::vector<double> matrix(size * size);
  for (int64_t i = 0; i < result.size(); ++i) {
    read_row(x, i * size * size, std::span(matrix));
    const double determinant = eliminate(matrix, size, args.context);
    write_row(result, i, std::span(&determinant, 1));
  }
  return {result};
}

std::vector<Type> infer_running_log_sum_exp(std::span<const Type> operands, const Attributes&) {
  expect_floats(operands[0], 1, "rows of floats");
  return {operands[0]};
}

double log_add_exp(double a, double b) {
  if (std::isnan(a) || std::isnan(b)) return a + b;
  const double larger = std::max(a, b);
  return std::isinf(larger) ? larger : larger + std::log1p(std::exp(-std::abs(a - b)));
}

std::vector<RuntimeValue> run_running_log_sum_exp(const LibraryArguments& args) {
  const Tensor& x = args.operands[0].tensor();
  Tensor result = Tensor::uninitialized(x.dtype(), x.extents());
  if (result.size() == 0) return {result};
  std::vector<double> row(x.extents().back());
  for (int64_t first = 0; first < x.size(); first += std::ssize(row)) {
    read_row(x, first, std::span(row));
    for (size_t i = 1; i < row.size(); ++i) row[i] = log_add_exp(row[i - 1], row[i]);
    write_row(result, first, std::span<const double>(row));
  }
  return {result};
}

constexpr LibraryKernel kKernels[] = {
    {"determinant", 1, 1, infer_determinant, run_determinant},
    {"running_log_sum_exp", 1, 1, infer_running_log_sum_exp, run_running_log_sum_exp},
};

}  // namespace

std::span<const LibraryKernel> numeric_kernels() { return kKernels; }

}  // namespace onnxc::inline ir
