// Matrix products and convolutions.
#include <cmath>

#include "frontend/operators/families.h"
#include "frontend/operators/shared/filters.h"
#include "frontend/operators/shared/formulas.h"
#include "frontend/operators/shared/positions.h"

namespace onnxc::frontend {
namespace {

Value matrix_product(Node& node) {
  const Value a = node.input(0, kNumbers);
  return matmul(a, node.input_like(1, a));
}

Value swap_last_axes(Value x) {
  return x.rank() < 2 ? x : move_axis(x, x.rank() - 1, x.rank() - 2);
}

// Integers stay exact under a whole factor.
Value scaled(Value x, double factor) {
  if (factor == 1) return x;
  if (is_float(x.dtype()) || factor == std::trunc(factor)) return x * factor;
  return cast(to_real(x) * factor, x.dtype());
}

Value gemm(Node& node) {
  const Value a = node.opset() < 29 ? node.input_of_rank(0, 2, kNumbers) : node.input(0, kNumbers);
  const Value b = node.input_of_rank(1, 2);
  node.expect_same_dtype(a, b);
  const Value left = widen(node.flag("transA") ? swap_last_axes(a) : a);
  const Value right = widen(node.flag("transB") ? swap_last_axes(b) : b);
  Value y = scaled(matmul(left, right), node.number("alpha", 1));
  const double beta = node.number("beta", 1);
  if (node.has_input(2) && beta != 0)
    y = y + fit_to(node, scaled(widen(node.input_like(2, a)), beta), y.shape());
  return cast(y, a.dtype());
}

Value convolve(Node& node) {
  const auto [x, weights] = image_and_filters(node);
  Value y = apply_filters(node, x, weights);
  if (node.has_input(2)) y = y + along_axis(bias_input(node, 2, x, y.dim(1)), 1, y.rank());
  return cast(y, x.dtype());
}

constexpr Operator kOperators[] = {
    {"Conv", 1, 2, 3, convolve},
    {"Gemm", 1, 2, 3, gemm},
    {"MatMul", 1, 2, 2, matrix_product},
};

}  // namespace

std::span<const Operator> contraction_operators() { return kOperators; }

}  // namespace onnxc::frontend
