#include "ir/primitive.h"

#include <iterator>

namespace onnxc::inline ir {
namespace {

// One past the last position that the window reads.
Dim end_of_reads(const Window& window, const Shape& result, size_t axis) {
  return (result[axis + 2] - 1) * window.strides[axis] +
         (window.sizes[axis] - 1) * window.dilations[axis] + 1 - window.before[axis];
}

}  // namespace

Operation::Operation() = default;
Operation::Operation(const Operation& other) = default;
Operation::Operation(Operation&& other) noexcept = default;
Operation& Operation::operator=(const Operation& other) = default;
Operation& Operation::operator=(Operation&& other) noexcept = default;
Operation::~Operation() = default;

bool is_elementwise(Op op) { return op >= Op::Unary && op <= Op::Bitcast; }

std::string_view name_of(Op op) {
  static constexpr std::string_view kNames[] = {
      "input",        "constant",     "iota",          "dims_as_value",
      "value_as_dim", "unary",        "binary",        "compare",
      "select",       "cast",         "bitcast",       "reshape",
      "transpose",    "broadcast",    "slice",         "pad",
      "concat",       "gather",       "scatter",       "reduce",
      "arg_reduce",   "scan",         "window_reduce", "matmul",
      "convolution",  "guard",        "result",        "if",
      "loop",         "library_call", "deferred"};
  static_assert(std::size(kNames) == std::variant_size_v<OperationVariant>);
  return kNames[static_cast<size_t>(op)];
}

BinaryOp binary_op(Combiner combiner) {
  switch (combiner) {
    case Combiner::Add:
      return BinaryOp::Add;
    case Combiner::Multiply:
      return BinaryOp::Multiply;
    case Combiner::Min:
      return BinaryOp::Min;
    case Combiner::Max:
      return BinaryOp::Max;
    case Combiner::Replace:
      break;
  }
  ONNXC_UNREACHABLE();
}

bool stays_inside(const Window& window, const Shape& operand, const Shape& result, size_t axis) {
  return (at_most(window.before[axis], 0) &&
          at_most(end_of_reads(window, result, axis), operand[axis + 2]))
      .proved();
}

Shape absorb_padding(Window& window, const Shape& operand, const Shape& result, Shape& before) {
  Shape shape = operand;
  for (size_t axis = 0; axis < window.sizes.size(); ++axis) {
    before[axis + 2] = max(window.before[axis], 0);
    window.before[axis] = window.before[axis] - before[axis + 2];
    shape[axis + 2] = max(before[axis + 2] + shape[axis + 2], end_of_reads(window, result, axis));
  }
  return shape;
}

}  // namespace onnxc::inline ir
