// Diagonals, triangles and determinants.
#include "frontend/operators/families.h"
#include "frontend/operators/shared/formulas.h"
#include "ir/library/library.h"

namespace onnxc::frontend {
namespace {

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
  return select(kept, x, constant(node.graph(), Tensor::zeros(x.dtype(), {})));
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
  return cast(call_kernel(node.graph(), "determinant", Values{widen(x)})[0], x.dtype());
}

constexpr Operator kOperators[] = {
    {"Det", 11, 1, 1, determinant},
    {"EyeLike", 9, 1, 1, eye_like},
    {"Trilu", 14, 1, 2, triangle},
};

}  // namespace

std::span<const Operator> matrix_operators() { return kOperators; }

}  // namespace onnxc::frontend
