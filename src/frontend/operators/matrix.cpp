// Matrix products, diagonals, triangles and determinants.
#include <cmath>

#include "frontend/operators/families.h"
#include "frontend/operators/shared/formulas.h"
#include "ir/library/library.h"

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

// For each place of a matrix, how far it is above the main diagonal.
Value diagonal_numbers(Value x) {
  return iota(x.graph(), x.shape(), x.rank() - 1) - iota(x.graph(), x.shape(), x.rank() - 2);
}

Value triangle(Node& node) {
  const Value x = node.input(0);
  node.expect_rank_at_least(x, 2);
  const Value k = node.has_input(1) ? cast(node.scalar_input(1, kIndices), DType::I64)
                                    : dim_value(node.graph(), 0);
  const Value kept = node.flag("upper", true) ? diagonal_numbers(x) >= k : diagonal_numbers(x) <= k;
  return select(kept, x, zero_like(x));
}

Value eye_like(Node& node) {
  const Value x = node.input_of_rank(0, 2);
  const DType dtype = node.dtype("dtype", x.dtype());
  if (!kNumbersAndBools.contains(dtype))
    Node::reject("dtype", "must be a type of numbers, or bool");
  return cast(is_equal(diagonal_numbers(x), dim_value(node.graph(), node.integer("k", 0))), dtype);
}

Value determinant(Node& node) {
  const Value x = node.input(0, kFloats);
  node.expect_rank_at_least(x, 2);
  node.require(equal(x.dim(-2), x.dim(-1)), Kind::ShapeMismatch,
               "the matrices of {} must be square", x);
  return cast(call_library(node.graph(), "determinant", Values{widen(x)})[0], x.dtype());
}

}  // namespace

constexpr Family kMatrixOperators = {
    {"Det", 11, 1, 1, determinant},      {"EyeLike", 9, 1, 1, eye_like}, {"Gemm", 1, 2, 3, gemm},
    {"MatMul", 1, 2, 2, matrix_product}, {"Trilu", 14, 1, 2, triangle},
};

}  // namespace onnxc::frontend
